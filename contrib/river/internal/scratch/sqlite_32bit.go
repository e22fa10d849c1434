//go:build 386 || arm || mips || mipsle

package scratch

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/riverqueue/river/riverdriver"
)

// SQLite returns [errors.ErrUnsupported].
func SQLite(context.Context) (driver riverdriver.Driver[*sql.Tx], remove func() error, err error) {
	return nil, nil, fmt.Errorf("%w: River's SQLite driver does not compile for 32 bits; set DATABASE_URL", errors.ErrUnsupported)
}

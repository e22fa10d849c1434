package executor_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// repositoryFiles returns the text of every file with the extension, by path.
func repositoryFiles(t *testing.T, extension string) map[string]string {
	files := map[string]string{}
	require.NoError(t, filepath.WalkDir(".", func(path string, d fs.DirEntry, err error) error {
		if err == nil && !d.IsDir() && filepath.Ext(path) == extension {
			var text []byte
			text, err = os.ReadFile(path)
			files[path] = string(text)
		}
		return err
	}))
	require.NotEmpty(t, files)
	return files
}

// needWholeRepository skips a test in a module zip, which lacks the nested modules that the docs draw on.
func needWholeRepository(t *testing.T) {
	if _, err := os.Stat("bench"); err != nil {
		t.Skip("not a checkout of the whole repository")
	}
}

func TestGoCodeInTheDocsIsAnExcerptOfCodeThatCompiles(t *testing.T) {
	needWholeRepository(t)
	squeeze := func(code string) string { return strings.Join(strings.Fields(code), " ") }
	var sources []string
	for _, code := range repositoryFiles(t, ".go") {
		sources = append(sources, squeeze(code))
	}
	block := regexp.MustCompile("(?s)```go\r?\n(.*?)```")
	for path, text := range repositoryFiles(t, ".md") {
		for _, m := range block.FindAllStringSubmatch(text, -1) {
			excerpt := squeeze(m[1])
			found := slices.ContainsFunc(sources, func(code string) bool { return strings.Contains(code, excerpt) })
			assert.True(t, found, "%s has code that is in no Go file:\n%s", path, m[1])
		}
	}
}

func TestTheDocsLinkToFilesAndNameTestsThatExist(t *testing.T) {
	needWholeRepository(t)
	var code strings.Builder
	for _, text := range repositoryFiles(t, ".go") {
		code.WriteString(text)
	}
	link, test := regexp.MustCompile(`\]\(([^):#\s]+)(#[^)]*)?\)`), regexp.MustCompile("`((?:Test|Fuzz)[A-Z]\\w+)`")
	fenced := regexp.MustCompile("(?s)```.*?```|`[^`\n]*`")
	for path, text := range repositoryFiles(t, ".md") {
		for _, m := range link.FindAllStringSubmatch(fenced.ReplaceAllString(text, ""), -1) {
			_, err := os.Stat(filepath.Join(filepath.Dir(path), m[1]))
			assert.NoError(t, err, "a link in %s", path)
		}
		for _, m := range test.FindAllStringSubmatch(text, -1) {
			assert.True(t, strings.Contains(code.String(), "func "+m[1]+"("), "%s names %s, which does not exist", path, m[1])
		}
	}
}

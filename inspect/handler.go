package inspect

import (
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
)

// The page is the same for every program. Its script asks for the JSON, and puts each value in as text.
var (
	//go:embed page.html
	pageHTML string
	//go:embed page.css
	pageCSS string
	//go:embed page.js
	pageJS string
)

// ServeHTTP serves a read-only page about the pools, under whatever path it is
// given. With the query "format=json" it serves the same as JSON, and with
// "stack=ID" the stack of the task that has that ID there.
//
// The page shows names, keys, errors and stacks, though never tags, and has no
// authentication: serve it on a private port.
func (in *Inspector) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	query := r.URL.Query()
	switch format := query.Get("format"); {
	case r.Method != http.MethodGet && r.Method != http.MethodHead:
		w.Header().Set("Allow", "GET, HEAD")
		http.Error(w, fmt.Sprintf("the method is %s; the page is read-only, so use GET", r.Method), http.StatusMethodNotAllowed)
	case format != "" && format != "json":
		http.Error(w, fmt.Sprintf("format is %q; use json, or leave it out", format), http.StatusBadRequest)
	case query.Has("stack"):
		in.serveStack(w, query.Get("stack"))
	case format == "json":
		serveJSON(w, in.overview())
	default:
		servePage(w)
	}
}

func (in *Inspector) serveStack(w http.ResponseWriter, id string) {
	var probeID, number uint64
	if _, err := fmt.Sscanf(id, runIDFormat, &probeID, &number); err != nil {
		http.Error(w, fmt.Sprintf("stack is %q; use the id of a task in ?format=json", id), http.StatusBadRequest)
		return
	}
	for _, p := range in.probes() {
		if p.id != probeID {
			continue
		}
		if r, ok := p.numbered(number); ok {
			if f := in.stacksOf([]run{r})[0]; len(f.stacks) > 0 || !r.ended() {
				serveJSON(w, f.view())
				return
			}
		}
	}
	http.Error(w, "The task has ended.", http.StatusNotFound)
}

func serveJSON[View overview | stackView](w http.ResponseWriter, view View) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(view) // it fails only if the client has gone
}

func servePage(w http.ResponseWriter) {
	style, styleSource := inline(pageCSS)
	script, scriptSource := inline(pageJS)
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy",
		"default-src 'none'; base-uri 'none'; connect-src 'self'; img-src data:; style-src "+styleSource+"; script-src "+scriptSource)
	_, _ = strings.NewReplacer("/* page.css */", style, "/* page.js */", script).WriteString(w, pageHTML)
}

// inline returns code as a browser will read it, and the source that allows it in a content security policy.
func inline(code string) (text, source string) {
	text = strings.ReplaceAll(code, "\r\n", "\n") // as in a checkout on Windows
	sum := sha256.Sum256([]byte(text))
	return text, "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

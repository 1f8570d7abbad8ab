package bridge

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/cockroachdb/errors"
	"github.com/tailscale/hujson"
)

// A document is another program's settings or login file. That program may change the format at any time, so it is not
// given a Go type.
type document = map[string]any

// readSettings returns the chosen keys of the operator's settings files, of which later ones win.
func readSettings(parse func([]byte) (document, error), keys []string, paths ...string) (document, error) {
	chosen := document{}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if errors.Is(err, fs.ErrNotExist) || err == nil && len(bytes.TrimSpace(text)) == 0 {
			continue
		}
		var all document
		if err == nil {
			all, err = parse(text)
		}
		if err != nil {
			return nil, errors.Wrapf(err, "reading the agent's settings in %s", path)
		}
		for _, key := range keys {
			if value := lookup(all, key); value != nil {
				set(chosen, key, value)
			}
		}
	}
	return chosen, nil
}

// parseJSON accepts comments and trailing commas, as the programs do, and keeps numbers as they are written.
func parseJSON(text []byte) (document, error) {
	text, err := hujson.Standardize(slices.Concat(bytes.TrimPrefix(text, []byte("\uFEFF")), []byte("\n")))
	if err != nil {
		return nil, errors.WithStack(err)
	}
	return parseStrict(text)
}

func parseStrict(text []byte) (doc document, err error) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	err = decoder.Decode(&doc)
	return doc, errors.WithStack(err)
}

// lookup returns the value at a dotted key, or nil.
func lookup(doc document, key string) any {
	first, rest, nested := strings.Cut(key, ".")
	if !nested {
		return doc[first]
	}
	inner, _ := doc[first].(document)
	return lookup(inner, rest)
}

// set stores a value at a dotted key.
func set(doc document, key string, value any) {
	first, rest, nested := strings.Cut(key, ".")
	if !nested {
		doc[first] = value
		return
	}
	inner, ok := doc[first].(document)
	if !ok {
		inner = document{}
		doc[first] = inner
	}
	set(inner, rest, value)
}

// setAll stores values by their dotted keys.
func setAll(doc, values document) {
	for key, value := range values {
		set(doc, key, value)
	}
}

// leaves calls visit with every value that is not itself a table, under its own key.
func leaves(doc document, visit func(key string, value any)) {
	for _, key := range slices.Sorted(maps.Keys(doc)) {
		if inner, ok := doc[key].(document); ok {
			leaves(inner, visit)
		} else {
			visit(key, doc[key])
		}
	}
}

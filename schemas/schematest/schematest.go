// Package schematest lets tests validate Landfall's output against its published schemas.
package schematest

import (
	"bytes"
	"strings"
	"sync"

	"github.com/cockroachdb/errors"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"landfall/schemas"
)

const root = "embed:///"

// ValidateEvent checks one line of `landfall events --json`.
func ValidateEvent(line []byte) error { return Validate(schemas.Event, line) }

// Validate checks a JSON document against the schema of that name in schemas.Files.
func Validate(name string, document []byte) error {
	schema, err := compile(name)
	if err != nil {
		return errors.Wrapf(err, "compile %s", name)
	}
	value, err := jsonschema.UnmarshalJSON(bytes.NewReader(document))
	if err != nil {
		return errors.Wrap(err, "not JSON")
	}
	return schema.Validate(value)
}

var (
	compiling sync.Mutex
	// The compiler remembers what it has compiled.
	compiler = sync.OnceValue(func() *jsonschema.Compiler {
		c := jsonschema.NewCompiler()
		c.AssertFormat()
		c.UseLoader(embedded{})
		return c
	})
)

func compile(name string) (*jsonschema.Schema, error) {
	compiling.Lock()
	defer compiling.Unlock()
	return compiler().Compile(root + name)
}

type embedded struct{}

func (embedded) Load(url string) (any, error) {
	content, err := schemas.Files.ReadFile(strings.TrimPrefix(url, root))
	if err != nil {
		return nil, err
	}
	return jsonschema.UnmarshalJSON(bytes.NewReader(content))
}

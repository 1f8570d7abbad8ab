// Generate rewrites the schemas, and the references of events and settings in docs/reference, from the Go types. It runs in the schemas folder.
package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"github.com/invopop/jsonschema"

	"landfall/events"
	"landfall/internal/config"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "generate the schemas:", err)
		os.Exit(1)
	}
}

func run() error {
	if err := os.Chdir(".."); err != nil {
		return err
	}
	files, err := generate()
	if err != nil {
		return err
	}
	// The pattern is well formed.
	old, _ := filepath.Glob("schemas/events/*.json")
	for _, path := range old {
		if files["events/"+filepath.Base(path)] == nil {
			if err := os.Remove(path); err != nil {
				return err
			}
		}
	}
	for name, content := range files {
		if err := os.WriteFile(filepath.Join("schemas", name), content, 0o644); err != nil {
			return err
		}
	}
	return nil
}

// generate returns the content of each file, by its path from the schemas folder. It runs in the module's root.
func generate() (map[string][]byte, error) {
	src, err := readSource("events", "internal/config")
	if err != nil {
		return nil, err
	}
	// Events may gain fields, which must not break a subscriber that validates them.
	closed, open := src.reflector(), src.reflector()
	open.AllowAdditionalProperties = true
	all := map[string]*jsonschema.Schema{
		"event.json":         envelope(open),
		"config.json":        configuration(src.reflector()),
		"worker-answer.json": closed.Reflect(events.WorkerAnswer{}),
		"judge-answer.json":  closed.Reflect(events.JudgeAnswer{}),
	}
	for _, data := range events.Catalog() {
		all[dataFile(data)] = open.Reflect(data)
	}
	files := map[string][]byte{}
	for name, schema := range all {
		var text bytes.Buffer
		encoder := json.NewEncoder(&text)
		encoder.SetIndent("", "  ")
		if err := encoder.Encode(schema); err != nil {
			return nil, err
		}
		files[name] = text.Bytes()
	}
	pages, err := referencePages(src)
	for path, text := range pages {
		files["../"+path] = []byte(text)
	}
	return files, err
}

func dataFile(data events.Data) string { return "events/" + string(data.Type()) + ".json" }

// envelope describes an event, and picks the schema of its data by its type.
func envelope(r *jsonschema.Reflector) *jsonschema.Schema {
	schema := r.Reflect(events.Envelope{})
	schema.Properties.Value("specversion").Const = "1.0"
	schema.Properties.Value("datacontenttype").Const = "application/json"
	schema.OneOf = []*jsonschema.Schema{{Required: []string{"data"}}, {Required: []string{"dataref"}}}
	for _, data := range events.Catalog() {
		schema.AllOf = append(schema.AllOf, &jsonschema.Schema{
			If:   with("type", &jsonschema.Schema{Const: data.Type()}),
			Then: with("data", &jsonschema.Schema{Ref: dataFile(data)}),
		})
	}
	return schema
}

func with(name string, property *jsonschema.Schema) *jsonschema.Schema {
	schema := &jsonschema.Schema{Properties: jsonschema.NewProperties()}
	schema.Properties.Set(name, property)
	return schema
}

// configuration describes landfall.toml as it is written, where nearly every key has a default.
func configuration(r *jsonschema.Reflector) *jsonschema.Schema {
	r.FieldNameTag, r.RequiredFromJSONSchemaTags = "toml", true
	schema := r.Reflect(config.File{})
	schema.Description = "The settings in " + config.FileName + "."
	schema.Required = []string{"gate"}
	schema.Properties.Value("gate").Required = []string{"command"}
	return schema
}

package forgetest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/cockroachdb/errors"
	"github.com/santhosh-tekuri/jsonschema/v6"
)

// A Description is GitHub's published OpenAPI description of its REST API.
type Description struct {
	mu       sync.Mutex
	root     Object
	compiler *jsonschema.Compiler
}

// LoadDescription reads api.github.com.json.
func LoadDescription(path string) (*Description, error) {
	text, err := os.ReadFile(path)
	d := &Description{compiler: jsonschema.NewCompiler()}
	if err == nil {
		err = json.Unmarshal(text, &d.root)
	}
	if err != nil {
		return nil, errors.WithStack(err)
	}
	allowNull(d.root)
	d.compiler.DefaultDraft(jsonschema.Draft4)
	return d, errors.WithStack(d.compiler.AddResource("github.json", d.root))
}

// allowNull rewrites OpenAPI 3.0's nullable into its JSON Schema equivalent.
func allowNull(node any) {
	switch node := node.(type) {
	case []any:
		for _, item := range node {
			allowNull(item)
		}
	case Object:
		for _, value := range node {
			allowNull(value)
		}
		if node["nullable"] == true {
			inner := maps.Clone(node)
			clear(node)
			node["anyOf"] = []any{inner, Object{"type": "null"}}
		}
	}
}

// A place is a node of the description, with its JSON pointer.
type place struct {
	node    any
	pointer string
}

// at descends from a place by the keys, and follows references.
func (d *Description) at(p place, keys ...string) place {
	for _, key := range keys {
		switch node := p.node.(type) {
		case Object:
			p.node = node[key]
		case []any:
			i, _ := strconv.Atoi(key)
			p.node = node[i]
		default:
			p.node = nil
		}
		p.pointer += "/" + strings.NewReplacer("/", "~1", "{", "%7B", "}", "%7D").Replace(key)
		if ref, isRef := p.object()["$ref"].(string); isRef {
			p = d.at(place{node: d.root}, strings.Split(ref, "/")[1:]...)
		}
	}
	return p
}

func (p place) object() Object {
	o, _ := p.node.(Object)
	return o
}

func (d *Description) each(p place, key string) (items []place) {
	list, _ := p.object()[key].([]any)
	for i := range list {
		items = append(items, d.at(p, key, strconv.Itoa(i)))
	}
	return items
}

// Check validates a call against the description: its route, query, body, status and reply. The server sends only the
// fields that matter to a test, so the other required fields are first added to the reply.
func (d *Description) Check(c *Call) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	operation := d.at(place{node: d.root}, "paths", c.Route, strings.ToLower(c.Method))
	response := d.at(operation, "responses", strconv.Itoa(c.Status))
	if response.node == nil {
		return errors.Newf("%s %s with status %d is not described", c.Method, c.Route, c.Status)
	}
	err := d.checkQuery(operation, c)
	if c.Sent != nil {
		_, bad := d.validate(d.at(operation, "requestBody", "content", "application/json", "schema"), c.Sent, false)
		err = errors.Join(err, errors.Wrap(bad, "the request"))
	}
	if c.Reply == nil && response.object()["content"] == nil {
		return errors.Wrapf(err, "%s %s", c.Method, c.URL)
	}
	reply, bad := d.validate(d.at(response, "content", "application/json", "schema"), c.Reply, true)
	c.Reply = reply
	return errors.Wrapf(errors.Join(err, errors.Wrap(bad, "the reply")), "%s %s", c.Method, c.URL)
}

func (d *Description) checkQuery(operation place, c *Call) (err error) {
	parameters := d.each(operation, "parameters")
	for name, values := range c.URL.Query() {
		i := slices.IndexFunc(parameters, func(p place) bool { return p.object()["name"] == name && p.object()["in"] == "query" })
		if i < 0 {
			// A cursor is not described, since only the server's own links bring it.
			if name != "after" {
				err = errors.Join(err, errors.Newf("there is no parameter %s", name))
			}
			continue
		}
		var value any = values[0]
		schema := d.at(parameters[i], "schema")
		if schema.object()["type"] == "integer" {
			value = json.Number(values[0])
		}
		_, bad := d.validate(schema, value, false)
		err = errors.Join(err, errors.Wrap(bad, name))
	}
	return err
}

// validate validates a value, and returns it with any fields that complete has added.
func (d *Description) validate(schema place, value any, complete bool) (any, error) {
	text, err := json.Marshal(value)
	if err == nil {
		value, err = jsonschema.UnmarshalJSON(bytes.NewReader(text))
	}
	if err == nil {
		value, err = d.walk(schema, value, complete)
	}
	if err != nil {
		return nil, err
	}
	compiled, err := d.compiler.Compile("github.json#" + schema.pointer)
	if err != nil {
		return nil, err
	}
	return value, compiled.Validate(value)
}

// walk refuses a field that is not described, which the schemas themselves allow. With complete, it adds those that are required.
func (d *Description) walk(schema place, value any, complete bool) (_ any, err error) {
	if parts := d.each(schema, "allOf"); len(parts) > 0 {
		schema = parts[0] // The others only add optional fields.
	}
	if choices := slices.Concat(d.each(schema, "anyOf"), d.each(schema, "oneOf")); len(choices) > 0 && schema.object()["properties"] == nil && value != nil {
		for _, choice := range choices {
			walked, bad := d.walk(choice, value, complete)
			err = errors.CombineErrors(err, bad)
			if bad == nil {
				return walked, nil
			}
		}
		return nil, err
	}
	switch value := value.(type) {
	case []any:
		items := make([]any, len(value))
		for i := 0; i < len(value) && err == nil; i++ {
			items[i], err = d.walk(d.at(schema, "items"), value[i], complete)
		}
		return items, err
	case Object:
		return d.walkObject(schema, value, complete)
	default:
		return value, nil
	}
}

func (d *Description) walkObject(schema place, value Object, complete bool) (_ any, err error) {
	fields := Object{}
	for name, field := range value {
		property := d.at(schema, "properties", name)
		if property.node == nil {
			return nil, errors.Newf("%s has no field %s", schema.pointer, name)
		}
		if fields[name], err = d.walk(property, field, complete); err != nil {
			return nil, err
		}
	}
	for _, name := range d.each(schema, "required") {
		name := fmt.Sprint(name.node)
		if _, given := fields[name]; complete && !given {
			fields[name] = d.blank(d.at(schema, "properties", name))
		}
	}
	return fields, nil
}

// blank returns the simplest value that a schema allows.
func (d *Description) blank(schema place) any {
	if choices := slices.Concat(d.each(schema, "anyOf"), d.each(schema, "oneOf"), d.each(schema, "enum")); len(choices) > 0 {
		if last := choices[len(choices)-1]; last.object() != nil {
			return d.blank(last)
		}
		return choices[0].node
	}
	switch kind := schema.object()["type"]; {
	case kind == "object":
		value, _ := d.walkObject(schema, nil, true) // An empty object cannot have an unknown field.
		return value
	case schema.object()["format"] == "date-time":
		return "2026-01-02T03:04:05Z"
	case schema.object()["format"] == "email":
		return "someone@example.com"
	default:
		return Object{"string": "https://example.com/", "integer": 1, "number": 1, "boolean": false, "array": []any{}}[fmt.Sprint(kind)]
	}
}

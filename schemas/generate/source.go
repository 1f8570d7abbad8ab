package main

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"

	"github.com/invopop/jsonschema"

	"landfall/events"
	"landfall/internal/bridge"
)

const (
	module = "landfall"
	// durationPattern matches what time.ParseDuration reads.
	durationPattern = `^[-+]?(0|(([0-9]+\.?[0-9]*|\.[0-9]+)(ns|us|µs|μs|ms|s|m|h))+)$`
)

// A source holds what reflection cannot see: doc comments and the values of constants, by the full name of a type or field.
type source struct {
	comments map[string]string
	enums    map[string][]any
}

func nameOf(t reflect.Type) string { return t.PkgPath() + "." + t.Name() }

func readSource(dirs ...string) (*source, error) {
	src := &source{enums: map[string][]any{}}
	var r jsonschema.Reflector
	for _, dir := range dirs {
		if err := r.AddGoComments(module, dir, jsonschema.WithFullComment()); err != nil {
			return nil, err
		}
		if err := src.readConstants(dir); err != nil {
			return nil, err
		}
	}
	src.comments = r.CommentMap

	// These four types have values that are not constants.
	delete(src.enums, nameOf(reflect.TypeFor[events.Actor]()))
	var stages, types, bridges []any
	for _, name := range bridge.Names() {
		bridges = append(bridges, name)
	}
	for _, stage := range events.Stages() {
		stages = append(stages, stage)
	}
	for _, data := range events.Catalog() {
		types = append(types, data.Type())
	}
	src.enums[nameOf(reflect.TypeFor[events.Stage]())] = stages
	src.enums[nameOf(reflect.TypeFor[events.Type]())] = types
	src.enums[nameOf(reflect.TypeFor[events.Bridge]())] = bridges
	return src, nil
}

// readConstants takes the typed string constants in dir as the values of their types.
func (src *source) readConstants(dir string) error {
	// The pattern is well formed.
	names, _ := filepath.Glob(filepath.Join(dir, "*.go"))
	for _, name := range names {
		if strings.HasSuffix(name, "_test.go") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		for _, decl := range file.Decls {
			if group, ok := decl.(*ast.GenDecl); ok && group.Tok == token.CONST {
				for _, spec := range group.Specs {
					src.addConstant(path.Join(module, dir), spec.(*ast.ValueSpec))
				}
			}
		}
	}
	return nil
}

func (src *source) addConstant(pkg string, spec *ast.ValueSpec) {
	typeName, typed := spec.Type.(*ast.Ident)
	for _, value := range spec.Values {
		if literal, ok := value.(*ast.BasicLit); typed && ok && literal.Kind == token.STRING {
			// The parser has accepted the literal.
			text, _ := strconv.Unquote(literal.Value)
			src.enums[pkg+"."+typeName.Name] = append(src.enums[pkg+"."+typeName.Name], text)
		}
	}
}

func (src *source) reflector() *jsonschema.Reflector {
	r := &jsonschema.Reflector{Anonymous: true, DoNotReference: true, LookupComment: src.describe}
	r.Mapper = func(t reflect.Type) *jsonschema.Schema {
		switch t {
		case reflect.TypeFor[events.Duration]():
			return &jsonschema.Schema{Type: "string", Pattern: durationPattern}
		case reflect.TypeFor[events.Usage]():
			models := r.Reflect([]events.ModelUsage{})
			models.Version, models.MinItems = "", new(uint64(1))
			return &jsonschema.Schema{OneOf: []*jsonschema.Schema{models, {Const: "unknown"}}}
		}
		if values := src.enums[nameOf(t)]; values != nil {
			return &jsonschema.Schema{Type: "string", Enum: values}
		}
		return nil
	}
	return r
}

// describe returns the comment on a type or field. A field without one has its type's.
func (src *source) describe(t reflect.Type, field string) string {
	text := src.comments[nameOf(t)]
	if field != "" {
		text = src.comments[nameOf(t)+"."+field]
		if text == "" {
			found, _ := t.FieldByName(field)
			text = src.comments[nameOf(found.Type)]
		}
	}
	return strings.Join(strings.Fields(text), " ")
}

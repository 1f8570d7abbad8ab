package main

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
	"landfall/projections"
)

func TestTroubleshootingHasOneEntryForEachReason(t *testing.T) {
	t.Parallel()
	outages := slices.DeleteFunc(constantsOf[events.FaultKind](t), func(kind string) bool { return !events.FaultKind(kind).External() })
	reasons := slices.Concat(constantsOf[projections.WaitCode](t), constantsOf[events.Reason](t), constantsOf[events.Awaited](t), outages)
	// Only the report uses this code, for time that a story spent working.
	reasons = slices.DeleteFunc(reasons, func(code string) bool { return code == string(projections.DoingLand) })
	slices.Sort(reasons)
	assert.ElementsMatch(t, slices.Compact(reasons), readManual(t)["docs/troubleshooting.md"].firstColumn("Reason"))
}

// constantsOf returns the values of the constants of type T. It reads them from the
// source of T's package, so that a new constant needs no entry in a list.
func constantsOf[T ~string](t *testing.T) (values []string) {
	kind := reflect.TypeFor[T]()
	files, err := filepath.Glob(moduleRoot + strings.TrimPrefix(kind.PkgPath(), "landfall/") + "/*.go")
	require.NoError(t, err)
	for _, name := range files {
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.SkipObjectResolution)
		require.NoError(t, err)
		for node := range ast.Preorder(file) {
			spec, ok := node.(*ast.ValueSpec)
			if !ok || len(spec.Values) != 1 {
				continue
			}
			typeName, typed := spec.Type.(*ast.Ident)
			if literal, ok := spec.Values[0].(*ast.BasicLit); ok && typed && typeName.Name == kind.Name() {
				value, err := strconv.Unquote(literal.Value)
				require.NoError(t, err)
				values = append(values, value)
			}
		}
	}
	require.NotEmpty(t, values, "constants of %s", kind)
	return values
}

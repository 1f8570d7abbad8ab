package schemas_test

import (
	"io/fs"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
	"landfall/schemas"
	"landfall/schemas/schematest"
)

func TestEverySchemaCompilesAndRequiresAnObject(t *testing.T) {
	names := []string{schemas.Event, schemas.Config, schemas.WorkerAnswer, schemas.JudgeAnswer}
	for _, data := range events.Catalog() {
		names = append(names, "events/"+string(data.Type())+".json")
	}
	for _, name := range names {
		_, err := fs.Stat(schemas.Files, name)
		require.NoError(t, err)
		assert.ErrorAs(t, schematest.Validate(name, []byte("[]")), new(*jsonschema.ValidationError), name)
	}
}

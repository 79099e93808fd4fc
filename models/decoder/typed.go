package decoder

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/google/jsonschema-go/jsonschema"
)

// SchemaFor returns the JSON Schema of a Go type, for a Request or a Tool.
// A field is required unless its json tag has omitempty or omitzero, and a jsonschema tag describes it.
func SchemaFor[T any]() (json.RawMessage, error) {
	schema, err := jsonschema.For[T](&jsonschema.ForOptions{TypeSchemas: map[reflect.Type]*jsonschema.Schema{
		// These are the times of RFC 3339 that Go reads.
		reflect.TypeFor[time.Time](): {Type: "string", Format: "date-time", Pattern: `^.{10}T.{6}[0-5][^z]*$`},
	}})
	if err != nil {
		return nil, fmt.Errorf("decoder: %w", err)
	}
	return json.Marshal(schema)
}

// GenerateAs holds an answer to the schema of a Go type, and returns it as a value.
// The prompt should say what is wanted, since the model does not see the schema.
func GenerateAs[T any](ctx context.Context, m *Model, r Request) (value T, err error) {
	if len(r.Schema) > 0 || len(r.Choices) > 0 || len(r.Tools) > 0 || r.Continue {
		return value, errors.New("decoder: GenerateAs takes a request with no Schema, Choices, Tools or Continue")
	}
	r.Schema, err = SchemaFor[T]()
	if err != nil {
		return value, err
	}
	result, err := m.Generate(ctx, r)
	if err != nil {
		return value, err
	}
	if result.Ending != EndToken {
		return value, fmt.Errorf("decoder: the answer was cut short after %d tokens: %s",
			len(result.IDs), result.Ending)
	}
	if err := json.Unmarshal([]byte(result.Text), &value); err != nil {
		return *new(T), fmt.Errorf("decoder: %w", err)
	}
	return value, nil
}

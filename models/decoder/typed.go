package decoder

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"

	"github.com/packmul/packmul/models/internal/typeschema"
)

// SchemaFor returns the JSON Schema of what encoding/json reads into a Go type, for a Request or a Tool.
// A field is required unless its json tag has omitempty or omitzero, and a jsonschema tag describes it.
// It refuses a type whose own UnmarshalJSON reads something that it cannot know.
func SchemaFor[T any]() (json.RawMessage, error) {
	schema, err := typeschema.Of(reflect.TypeFor[T]())
	if err != nil {
		return nil, fmt.Errorf("decoder: the type %v has no schema: %w", reflect.TypeFor[T](), err)
	}
	return schema, nil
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

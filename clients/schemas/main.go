// Schemas writes what Go's two generators emit for some ordinary types.
//
//	go run -C clients ./schemas > models/testdata/schemas/go.json
package main

import (
	"encoding/json"
	"log"
	"net"
	"net/url"
	"os"
	"reflect"
	"time"

	google "github.com/google/jsonschema-go/jsonschema"
	invopop "github.com/invopop/jsonschema"
)

type forecast struct {
	City string   `json:"city"`
	Days *uint8   `json:"days,omitempty"`
	Tags []string `json:"tags"`
}

type reading struct {
	Start  time.Time          `json:"start"`
	Nanos  int64              `json:"nanos"`
	Data   []byte             `json:"data"`
	Point  [2]float64         `json:"point"`
	Counts map[string]float32 `json:"counts"`
}

type trip struct {
	forecast
	Legs  []reading       `json:"legs"`
	Extra json.RawMessage `json:"extra,omitempty"`
}

type account struct {
	Email string `json:"email" jsonschema:"format=email"`
	Role  string `json:"role" jsonschema:"enum=admin,enum=guest,default=guest"`
	Age   int    `json:"age" jsonschema:"minimum=18,exclusiveMaximum=130"`
	Nick  string `json:"nick" jsonschema:"nullable,pattern=^[a-z]+$" jsonschema_extras:"x-private=true"`
}

type host struct {
	Address net.IP         `json:"address"`
	Site    url.URL        `json:"site"`
	Ports   map[int]string `json:"ports"`
}

type section struct {
	Title string     `json:"title"`
	Parts []*section `json:"parts,omitempty"`
}

type payment struct {
	Amount json.Number `json:"amount" jsonschema:"oneof_type=string;number"`
}

type lookup struct {
	ID   int    `json:"id,omitempty" jsonschema:"oneof_required=by id"`
	Name string `json:"name,omitempty" jsonschema:"oneof_required=by name"`
}

func main() {
	all := map[string]json.Marshaler{}
	shared := []reflect.Type{reflect.TypeFor[forecast](), reflect.TypeFor[reading](), reflect.TypeFor[trip]()}
	for _, t := range shared {
		schema, err := google.ForType(t, nil)
		if err != nil {
			log.Fatal(err)
		}
		all[t.Name()+", google"] = schema
	}
	own := []reflect.Type{
		reflect.TypeFor[account](), reflect.TypeFor[host](), reflect.TypeFor[section](),
		reflect.TypeFor[payment](), reflect.TypeFor[lookup](),
	}
	reflector := invopop.Reflector{BaseSchemaID: "https://example.org/schemas"}
	for _, t := range append(shared, own...) {
		all[t.Name()+", invopop"] = reflector.ReflectFromType(t)
	}
	out := json.NewEncoder(os.Stdout)
	out.SetIndent("", " ")
	if err := out.Encode(all); err != nil {
		log.Fatal(err)
	}
}

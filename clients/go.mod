module github.com/packmul/packmul/clients

go 1.26

require (
	github.com/google/jsonschema-go v0.4.4
	github.com/invopop/jsonschema v0.14.0
	github.com/sashabaranov/go-openai v1.44.0
	github.com/stretchr/testify v1.12.1
)

require (
	github.com/bahlo/generic-list-go v0.2.0 // indirect
	github.com/buger/jsonparser v1.1.2 // indirect
	github.com/pb33f/ordered-map/v2 v2.3.1 // indirect
	go.yaml.in/yaml/v3 v3.0.5 // indirect
	go.yaml.in/yaml/v4 v4.0.0-rc.2 // indirect
)

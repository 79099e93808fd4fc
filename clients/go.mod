module github.com/packmul/packmul/clients

go 1.26

require (
	github.com/sashabaranov/go-openai v1.44.0
	github.com/stretchr/testify v1.12.1
)

require go.yaml.in/yaml/v3 v3.0.5 // indirect

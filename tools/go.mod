module github.com/packmul/packmul/tools

go 1.26.0

require github.com/stretchr/testify v1.12.1

require (
	github.com/klauspost/cpuid/v2 v2.4.2 // indirect
	go.yaml.in/yaml/v3 v3.0.5 // indirect
	golang.org/x/exp v0.0.0-20261211212107-2c960c75c82f // indirect
	golang.org/x/mod v0.44.0 // indirect
	golang.org/x/sync v0.25.0 // indirect
	golang.org/x/sys v0.51.0 // indirect
	golang.org/x/tools v0.54.0 // indirect
)

tool golang.org/x/exp/cmd/apidiff

require github.com/packmul/packmul v0.0.0

replace github.com/packmul/packmul => ../

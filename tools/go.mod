module github.com/packmul/packmul/tools

go 1.26.0

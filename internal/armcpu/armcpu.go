// Package armcpu asks the operating system what an arm64 CPU can do.
package armcpu

// Features is what packmul needs to know. All are false on other architectures.
type Features struct {
	V82  bool // Armv8.2 with half-precision arithmetic, for which ACL is compiled; known on Linux only
	BF16 bool // BFDOT
}

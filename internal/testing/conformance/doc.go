// Package conformance is the one suite that every backend and kernel must pass.
// It checks the promises of docs/api.md through the public API. A new kernel
// joins by being available; -short cuts the largest shapes down, for emulators.
package conformance

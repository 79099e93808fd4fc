// Package cgo is packmul's only way into C: one thin call for each crossing, and
// no policy. It is empty without -tags acl, and serves packages onednn and acl.
package cgo

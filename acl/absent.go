//go:build !acl || noacl

package acl

const linked = false

// Package mem holds packmul's pointer arithmetic. Apart from the C bridge, no
// other package imports unsafe.
package mem

import "unsafe"

// Number is an element type that holds no pointers, so any bytes may be read as one.
type Number interface {
	~uint8 | ~uint16 | ~uint32 | ~int16 | ~int32 | ~float32
}

// Ptr is an address that keeps its memory alive. It must never point past the
// end of that memory. Assembly reads it as one word.
type Ptr struct{ p unsafe.Pointer }

// Start returns the address of the first element of s.
func Start[T Number](s []T) Ptr { return Ptr{unsafe.Pointer(unsafe.SliceData(s))} }

// Add returns the address so many bytes further on.
func (p Ptr) Add(bytes int) Ptr { return Ptr{unsafe.Add(p.p, bytes)} }

// Addr returns the address as a number, for comparing and prefetching.
func (p Ptr) Addr() uintptr { return uintptr(p.p) }

// Raw returns the address for a C call.
func (p Ptr) Raw() unsafe.Pointer { return p.p }

// At returns the element at p.
func At[T Number](p Ptr) *T { return (*T)(p.p) }

// Slice returns the n elements that start at p.
func Slice[T Number](p Ptr, n int) []T { return unsafe.Slice((*T)(p.p), n) }

// CacheLine is the alignment at which no vector load spans two cache lines.
const CacheLine = 64

// Addresses that are a multiple of these apart share their sets: in the L1
// cache, and in most L2 caches and first-level TLBs.
const (
	L1WayBytes = 4 << 10
	L2WayBytes = 64 << 10
)

// Aligned returns n zero bytes of Go memory that start on a cache line.
func Aligned(n int) []byte {
	b := make([]byte, n+CacheLine)
	skip := int(-Start(b).Addr() % CacheLine)
	return b[skip : skip+n]
}

// Buffer is scratch memory that grows and is reused. Its zero value is empty.
type Buffer struct{ bytes []byte }

// Room returns the address of at least n aligned bytes, with no particular content.
func (b *Buffer) Room(n int) Ptr {
	if len(b.bytes) <= n {
		b.bytes = Aligned(n + n/4 + 1) // the margin makes slow growth cheap
	}
	return Start(b.bytes)
}

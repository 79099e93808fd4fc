package view

// RepeatsElements reports whether two positions of m are the same memory.
func (m *Matrix) RepeatsElements() bool {
	switch {
	case m.Empty():
		return false
	case m.rows > 1 && m.rowStride == 0, m.cols > 1 && m.colStride == 0:
		return true
	case m.rows == 1 || m.cols == 1, m.colStride == 1 && m.rowStride >= m.cols:
		return false
	}
	// The smallest steps down and across that cover the same distance.
	g := gcd(m.rowStride, m.colStride)
	return m.colStride/g < m.rows && m.rowStride/g < m.cols
}

// Is reports whether m and other are views of the same elements, in the same places.
func (m *Matrix) Is(other *Matrix) bool {
	return m.data == other.data && m.dtype == other.dtype && m.rows == other.rows && m.cols == other.cols &&
		(m.rowStride == other.rowStride || m.rows == 1) && (m.colStride == other.colStride || m.cols == 1)
}

// Overlaps reports whether a and b share a byte. The answer is exact, so views
// that interleave, such as column blocks of one matrix, do not overlap.
func Overlaps(a, b *Matrix) bool {
	if a.Empty() || b.Empty() {
		return false
	}
	firstA, lastB := a.data.Addr(), b.Ptr(b.rows-1, b.cols-1).Addr()
	if lastB+uintptr(b.dtype.Size()) <= firstA ||
		a.Ptr(a.rows-1, a.cols-1).Addr()+uintptr(a.dtype.Size()) <= b.data.Addr() {
		return false
	}
	// Walk forwards from a's first element and backwards from b's last: the two
	// meet if steps along the four axes add up to the distance between them.
	var axes axisSet
	for _, m := range [...]*Matrix{a, b} {
		axes.add(axis{m.RowBytes(), m.rows - 1})
		axes.add(axis{m.colStride * m.dtype.Size(), m.cols - 1})
	}
	distance := int(lastB - firstA)
	return reaches(axes.sorted[:axes.n], distance-a.dtype.Size()+1, distance+b.dtype.Size()-1)
}

// An axis allows from 0 to steps strides.
type axis struct{ stride, steps int }

// axisSet keeps axes by falling stride, and merges those of equal stride.
type axisSet struct {
	sorted [4]axis
	n      int
}

func (s *axisSet) add(a axis) {
	if a.stride == 0 || a.steps == 0 {
		return
	}
	i := 0
	for i < s.n && s.sorted[i].stride > a.stride {
		i++
	}
	if i < s.n && s.sorted[i].stride == a.stride {
		s.sorted[i].steps += a.steps
		return
	}
	copy(s.sorted[i+1:], s.sorted[i:s.n])
	s.sorted[i] = a
	s.n++
}

// reaches reports whether steps along the axes can add up to a value in [lo, hi].
func reaches(axes []axis, lo, hi int) bool {
	if len(axes) == 0 || hi < 0 {
		return lo <= 0 && hi >= 0
	}
	first, rest := axes[0], axes[1:]
	restSpan, unit := 0, first.stride
	for _, a := range rest {
		restSpan += a.stride * a.steps
		unit = gcd(unit, a.stride)
	}
	if hi/unit*unit < lo {
		return false
	}
	from := max(0, (lo-restSpan+first.stride-1)/first.stride)
	for n := from; n <= min(first.steps, hi/first.stride); n++ {
		if reaches(rest, lo-n*first.stride, hi-n*first.stride) {
			return true
		}
	}
	return false
}

func gcd(a, b int) int {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}

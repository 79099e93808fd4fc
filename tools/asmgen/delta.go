package main

// A loopUnit is what a routine with loops of its own needs of an instruction set. Its general registers count from 1.
type loopUnit interface {
	vectorUnit
	shape() target
	begin()
	end()
	label(name string)
	field(r int, name string)
	move(d, a int)
	add(d, a, b int)
	advance(r, bytes int)
	// repeat counts a register down, and goes to a label unless that leaves 0.
	repeat(r int, label string)
	loadVector(d, r, offset int)
	storeVector(r, offset, v int)
	loadValue(d, r int)
	// loadWidened loads a register's worth of values of any type, as float32.
	loadWidened(d, r, offset int, from weights)
	loadWord(d, r, offset int)
	skipIfZero(r int, label string)
	prefetchLine(r, offset int)
}

// deltaRowBytes is the distance between the rows of a strip of the state, as in package rows.
const deltaRowBytes = 128

// deltaVectors gives each pipe two chains of sums.
func deltaVectors(on target) int { return max(2, blockValues/on.lanes) }

// The delta rule's general registers.
const (
	deltaState = 1 + iota // which the token at hand reads
	deltaKeys
	deltaQueries
	deltaValues
	deltaGates
	deltaTokens
	deltaFrom // these go through the depth
	deltaTo
	deltaKey
	deltaQuery
	deltaNextKey
	deltaLeft
)

// Its vector registers. After these come one of each kind for each column.
const deltaDecay, deltaKeyValue, deltaQueryValue, deltaNextValue, deltaColumns = 0, 1, 2, 3, 4

// A deltaRule writes the routine that rows.Delta describes. One pass over the state updates it, gives the token's
// result, and finds what the next key recalls.
type deltaRule struct{ loopUnit }

func (u deltaRule) columns() int { return deltaVectors(u.shape()) }

func (u deltaRule) offset(column int) int { return 4 * column * u.shape().lanes }

func (u deltaRule) state(column int) int    { return deltaColumns + column }
func (u deltaRule) change(column int) int   { return deltaColumns + u.columns() + column }
func (u deltaRule) recalled(column int) int { return deltaColumns + 2*u.columns() + column }
func (u deltaRule) result(column int) int   { return deltaColumns + 3*u.columns() + column }

func (u deltaRule) write() {
	u.begin()
	u.field(deltaState, "Delta_Before")
	u.field(deltaKeys, "Delta_Keys")
	u.field(deltaQueries, "Delta_Queries")
	u.field(deltaValues, "Delta_Values")
	u.field(deltaGates, "Delta_Gates")
	u.field(deltaTokens, "Delta_Tokens")
	u.recall()

	u.label("token")
	u.findChange()
	u.update()
	for column := range u.columns() {
		u.storeVector(deltaValues, u.offset(column), u.result(column))
	}
	u.field(deltaState, "Delta_After")
	u.field(deltaLeft, "Delta_ValueStride")
	u.add(deltaValues, deltaValues, deltaLeft)
	u.repeat(deltaTokens, "token")
	u.end()
}

// recall serves the first token, with the same chain of sums as update has for the others.
func (u deltaRule) recall() {
	u.move(deltaFrom, deltaState)
	u.move(deltaKey, deltaKeys)
	u.field(deltaLeft, "Delta_Depth")
	for column := range u.columns() {
		load(u, u.recalled(column), 0)
	}
	u.label("recall")
	u.loadValue(deltaKeyValue, deltaKey)
	for column := range u.columns() {
		u.loadVector(u.state(column), deltaFrom, u.offset(column))
		u.op(opMulAdd, u.recalled(column), u.state(column), deltaKeyValue)
	}
	u.advance(deltaFrom, deltaRowBytes)
	u.advance(deltaKey, 4)
	u.repeat(deltaLeft, "recall")
}

func (u deltaRule) findChange() {
	const strength = deltaKeyValue
	for _, gate := range []int{deltaDecay, strength} {
		u.loadValue(gate, deltaGates)
		u.advance(deltaGates, 4)
	}
	for column := range u.columns() {
		change, recalled := u.change(column), u.recalled(column)
		u.loadVector(change, deltaValues, u.offset(column))
		u.op(opMul, recalled, recalled, deltaDecay)
		u.op(opSub, change, change, recalled)
		u.op(opMul, change, change, strength)
		load(u, recalled, 0)
		load(u, u.result(column), 0)
	}
}

func (u deltaRule) update() {
	u.move(deltaFrom, deltaState)
	u.field(deltaTo, "Delta_After")
	u.move(deltaKey, deltaKeys)
	u.move(deltaQuery, deltaQueries)
	u.field(deltaLeft, "Delta_KeyStride")
	u.add(deltaKeys, deltaKeys, deltaLeft)
	u.add(deltaQueries, deltaQueries, deltaLeft)
	u.move(deltaNextKey, deltaKeys)
	u.field(deltaLeft, "Delta_Depth")

	u.label("update")
	u.loadValue(deltaKeyValue, deltaKey)
	u.loadValue(deltaQueryValue, deltaQuery)
	u.loadValue(deltaNextValue, deltaNextKey)
	for column := range u.columns() {
		state := u.state(column)
		u.loadVector(state, deltaFrom, u.offset(column))
		u.op(opMul, state, state, deltaDecay)
		u.op(opMulAdd, state, u.change(column), deltaKeyValue)
		u.storeVector(deltaTo, u.offset(column), state)
		u.op(opMulAdd, u.result(column), state, deltaQueryValue)
		u.op(opMulAdd, u.recalled(column), state, deltaNextValue)
	}
	u.advance(deltaFrom, deltaRowBytes)
	u.advance(deltaTo, deltaRowBytes)
	for _, cursor := range []int{deltaKey, deltaQuery, deltaNextKey} {
		u.advance(cursor, 4)
	}
	u.repeat(deltaLeft, "update")
}

package grammar

// A clock is a time that has been read in part. No regular expression of a sane size knows when a leap second may come.
type clock struct {
	place clockPlace
	// value is the minutes so far. They are kept past the seconds only for a leap second, and then become the offset.
	value  int32
	isLeap bool
}

type clockPlace uint8

const (
	hourTens clockPlace = iota
	hourOnes
	hourColon
	minuteTens
	minuteOnes
	minuteColon
	secondTens
	secondOnes
	afterSeconds
	fractionStart
	inFraction
	offsetStart // and then the places from hourOnes to minuteOnes again
	afterOffset = offsetStart + minuteColon
	inDate      = afterOffset + 1

	dayMinutes = 24 * 60
)

var digitMinutes = [...]int32{hourTens: 600, hourOnes: 60, minuteTens: 10, minuteOnes: 1}

func timeWalk() walk[clock] {
	return walk[clock]{
		classes: singly("0123456789:.+-Zz"),
		next:    clock.next,
		accepts: func(c clock) bool { return c.place == afterOffset },
	}
}

func (c clock) next(r rune) (clock, bool) {
	isDigit := r >= '0' && r <= '9'
	switch {
	case c.place < minuteColon:
		return c.nextOfHoursAndMinutes(c.place, r)
	case c.place == minuteColon:
		return clock{place: secondTens, value: c.value}, r == ':'
	case c.place == secondTens && r == '6':
		return clock{place: secondOnes, value: c.value, isLeap: true}, true
	case c.place == secondTens:
		return clock{place: secondOnes}, r >= '0' && r <= '5'
	case c.place == secondOnes:
		return c.at(afterSeconds), r == '0' || isDigit && !c.isLeap
	case c.place == afterSeconds && r == '.':
		return c.at(fractionStart), true
	case c.place == fractionStart || c.place == inFraction && isDigit:
		return c.at(inFraction), isDigit
	case c.place < offsetStart:
		return c.startOffset(r)
	case c.place < afterOffset:
		return c.nextOfOffset(r)
	}
	return c, false
}

func (c clock) at(p clockPlace) clock {
	c.place = p
	return c
}

func (c clock) nextOfHoursAndMinutes(p clockPlace, r rune) (clock, bool) {
	c.place++
	if p == hourColon {
		return c, r == ':'
	}
	digit := r - '0'
	c.value += digit * digitMinutes[p]
	return c, digit >= 0 && digit <= 9 && c.value < dayMinutes && (p != minuteTens || digit < 6)
}

// startOffset knows that a leap second comes in the last minute of a day in UTC.
func (c clock) startOffset(r rune) (clock, bool) {
	const lastMinute = dayMinutes - 1
	switch {
	case r == 'Z' || r == 'z':
		return clock{place: afterOffset}, !c.isLeap || c.value == lastMinute
	case !c.isLeap:
	case r == '+':
		c.value = (c.value + 1) % dayMinutes
	case r == '-':
		c.value = lastMinute - c.value
	}
	return c.at(offsetStart), r == '+' || r == '-'
}

func (c clock) nextOfOffset(r rune) (clock, bool) {
	p := c.place - offsetStart
	if !c.isLeap {
		c, isAlive := c.nextOfHoursAndMinutes(p, r)
		if p != hourTens {
			c.value = 0
		}
		return c, isAlive
	}
	if p == hourColon {
		return c.at(c.place + 1), r == ':'
	}
	unit := digitMinutes[p]
	wanted := '0' + c.value/unit
	c.value %= unit
	return c.at(c.place + 1), r == wanted
}

package speculate

import (
	"cmp"
	"time"
)

// costs learns what a pass takes on this machine, by its number of rows.
type costs struct {
	byRows []timing
	passes int
}

type timing struct {
	seconds float64 // 0: not known
	pass    int     // the last that was timed
}

const (
	// A timing that is so many passes old may be of another depth, or of a busier moment.
	freshPasses = 200
	// usualRowShare is a hopeful guess at what one more row adds, so that sizes that were never timed get tried.
	usualRowShare = 0.05
)

func (c *costs) learn(rows int, took time.Duration) {
	for len(c.byRows) <= rows {
		c.byRows = append(c.byRows, timing{})
	}
	c.passes++
	seconds, old := took.Seconds(), c.known(rows)
	if old > 0 && seconds > old { // noise only ever adds time, so a slow pass counts for less
		seconds = old + (min(seconds, 1.5*old)-old)/4
	} else if old > 0 {
		seconds = (old + seconds) / 2
	}
	c.byRows[rows] = timing{seconds, c.passes}
}

func (c *costs) known(rows int) float64 {
	if rows >= len(c.byRows) || c.passes-c.byRows[rows].pass > freshPasses {
		return 0
	}
	return c.byRows[rows].seconds
}

// of returns the seconds of a pass, from the nearest sizes that are known. It is 0 if none is.
func (c *costs) of(rows int) float64 {
	below, above := rows, rows
	for below > 0 && c.known(below) == 0 {
		below--
	}
	for above < len(c.byRows) && c.known(above) == 0 {
		above++
	}
	hopeful := func(from int) float64 {
		return c.known(from) * (1 + usualRowShare*float64(rows-1)) / (1 + usualRowShare*float64(from-1))
	}
	switch hasAbove := above < len(c.byRows); {
	case below == rows:
		return c.known(rows)
	case below > 0 && hasAbove:
		return c.known(below) + (c.known(above)-c.known(below))*float64(rows-below)/float64(above-below)
	case hasAbove:
		return hopeful(above)
	case below > 0:
		return hopeful(below)
	}
	return 0
}

// Prices say how many seconds things take. They are 0 while that is not known.
type Prices interface {
	// Pass is for one of the exact model, with so many rows.
	Pass(rows int) float64
	// Step is for one guess of a draft, for each of so many sequences.
	Step(d *Draft, sequences int) float64
}

func (c *costs) Pass(rows int) float64 { return c.of(rows) }

func (c *costs) Step(d *Draft, sequences int) float64 {
	return cmp.Or(d.costs.of(sequences), d.size*c.of(sequences))
}

// withGuesses returns the seconds of a pass with guesses, which is never less than without, whatever noise says.
func withGuesses(prices Prices, sequences, guesses int) float64 {
	return max(prices.Pass(sequences+guesses), prices.Pass(sequences))
}

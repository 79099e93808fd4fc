package distance

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

const tables = 1024

// settle plays a model's calls on a noisy machine that loses a share for each doubling away from its best distance.
// It returns the distance that most of the last calls had.
func settle(l *Learner, best int, loss float64) (usual int) {
	const calls, noise = 60_000, 0.08
	random, counts := rand.New(rand.NewPCG(1, uint64(best))), map[int]int{}
	for i := range calls {
		c, size := l.Begin(), Size{Bytes: 1 << 20 * (1 + i%4), Rows: 1 + i/97%3}
		ahead := c.Ahead(tables)
		slowness := 1 + loss*math.Abs(math.Log2(float64(ahead)/float64(best))) + noise*random.ExpFloat64()
		if c.learner != nil {
			l.learn(&c, timing{size, time.Duration(slowness * float64(size.Bytes*size.Rows))})
		}
		if i > calls/2 {
			counts[ahead]++
		}
		if counts[ahead] > counts[usual] {
			usual = ahead
		}
	}
	return usual
}

func TestTheDistanceFollowsTheMachine(t *testing.T) {
	var l Learner
	for _, best := range []int{tables, 4 * tables, tables / 2, tables} {
		assert.Equal(t, best, settle(&l, best, 0.05))
	}
	assert.Equal(t, tables<<mostDoublings, settle(&l, 1<<20, 0.1))
}

func TestNoiseAloneMovesNothing(t *testing.T) {
	assert.Equal(t, tables, settle(new(Learner), 8*tables, 0))
}

func TestTheFirstCallsHaveTheTablesDistance(t *testing.T) {
	var l Learner
	for range usualCalls {
		c := l.Begin()
		assert.Equal(t, tables, c.Ahead(tables))
		c.End(Size{})
	}
}

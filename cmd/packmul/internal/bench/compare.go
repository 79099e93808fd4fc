package bench

import (
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/packmul/packmul/internal/files/text"
	"github.com/packmul/packmul/internal/testing/measure"
)

const (
	significance = 0.05
	// smallestChange is what two runs of the same code differ by, however steady each is within itself.
	smallestChange = 0.02
)

type change struct {
	before, after Row
}

func (c *change) speedUp() float64 {
	return measure.Median(c.before.Seconds) / measure.Median(c.after.Seconds)
}

func (c *change) verdict() string {
	switch {
	case len(c.before.Seconds) < 2 || len(c.after.Seconds) < 2:
		return "too few repetitions"
	case math.Abs(c.speedUp()-1) < smallestChange || welch(c.before.Seconds, c.after.Seconds) >= significance:
		return "noise"
	case c.speedUp() > 1:
		return "faster"
	}
	return "slower"
}

// welch returns the two-sided p-value of Welch's t-test.
func welch(a, b []float64) float64 {
	meanA, varA := stat.MeanVariance(a, nil)
	meanB, varB := stat.MeanVariance(b, nil)
	nA, nB := float64(len(a)), float64(len(b))
	varA, varB = varA/nA, varB/nB
	shareA := varA / (varA + varB)
	if math.IsNaN(shareA) { // neither varies
		return 0
	}
	freedom := 1 / (shareA*shareA/(nA-1) + (1-shareA)*(1-shareA)/(nB-1))
	return 2 * distuv.StudentsT{Sigma: 1, Nu: freedom}.Survival(math.Abs(meanA-meanB)/math.Sqrt(varA+varB))
}

// Compare writes the speed-up of each case that both reports hold, and whether it is only noise.
func Compare(w io.Writer, before, after *Report) error {
	earlier := map[Case][]Row{}
	for _, row := range before.Rows {
		earlier[row.Case] = append(earlier[row.Case], row)
	}
	var changes []change
	var rows []Row
	var speedUps []float64
	for _, row := range after.Rows {
		if matches := earlier[row.Case]; len(matches) > 0 {
			c := change{matches[0], row}
			changes, rows, speedUps = append(changes, c), append(rows, row), append(speedUps, c.speedUp())
			earlier[row.Case] = matches[1:]
		}
	}
	if len(changes) == 0 {
		return errors.New("the reports have no case in common: run both with the same flags")
	}

	columns, _ := caseColumns(rows)
	verdicts := columnOf("verdict", changes, (*change).verdict)
	columns = append(columns,
		columnOf("old", changes, func(c *change) string { return duration(measure.Median(c.before.Seconds)) }),
		columnOf("new", changes, func(c *change) string { return duration(measure.Median(c.after.Seconds)) }),
		columnOf("speed-up", changes, func(c *change) string { return ratio(c.speedUp()) }),
		verdicts)
	beyondNoise := slices.DeleteFunc(slices.Clone(verdicts.cells), func(v string) bool { return v != "faster" && v != "slower" })
	notes := fmt.Sprintf("- geometric mean %s; %d of %d cases differ by more than noise\n",
		ratio(stat.GeometricMean(speedUps, nil)), len(beyondNoise), len(changes))
	if onlyOld, onlyNew := len(before.Rows)-len(changes), len(after.Rows)-len(changes); onlyOld+onlyNew > 0 {
		notes += fmt.Sprintf("- left out: %d cases only in the old report, and %d only in the new\n", onlyOld, onlyNew)
	}
	if before.CPU != after.CPU {
		notes += fmt.Sprintf("- the CPUs differ: %s, then %s\n", text.Markdown(before.CPU), text.Markdown(after.CPU))
	}
	_, err := fmt.Fprintf(w, "%s\n%s", markdown(columns), notes)
	return err
}

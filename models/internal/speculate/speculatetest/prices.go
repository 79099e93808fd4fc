// Package speculatetest lets a test of guessing not depend on its machine.
package speculatetest

import "github.com/packmul/packmul/models/internal/speculate"

// FreeGuesses are prices under which a planner guesses all that it can.
type FreeGuesses struct{}

// Pass takes as long for any rows.
func (FreeGuesses) Pass(int) float64 { return 1 }

// Step takes no time.
func (FreeGuesses) Step(*speculate.Draft, int) float64 { return 0 }

package hub

import "time"

// The tests need not wait as long as a program would.
func init() { firstPause = 2 * time.Millisecond }

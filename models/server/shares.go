package server

import "sync"

// overdraft is how many times its limit all clients together may hold of something.
const overdraft = 3

// shares bounds something that clients hold, such as places in a queue. One client may have the whole limit.
// Past that, only a client that holds less than an equal part gets more, so none can lock the others out.
type shares struct {
	limit int64

	mu    sync.Mutex
	held  map[string]int64 // by client
	total int64
}

func newShares(limit int64) *shares { return &shares{limit: limit, held: map[string]int64{}} }

func (s *shares) take(client string, amount int64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	clients := int64(len(s.held))
	if s.held[client] == 0 {
		clients++
	}
	isWithinPart := s.held[client] == 0 || s.held[client]+amount <= s.limit/clients
	if amount > 0 && s.total+amount > s.limit && (!isWithinPart || (s.total+amount-1)/overdraft >= s.limit) {
		return false
	}
	s.add(client, amount)
	return true
}

func (s *shares) giveBack(client string, amount int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.add(client, -amount)
}

func (s *shares) add(client string, amount int64) {
	s.total += amount
	s.held[client] += amount
	if s.held[client] == 0 {
		delete(s.held, client)
	}
}

func (s *shares) inUse() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.total
}

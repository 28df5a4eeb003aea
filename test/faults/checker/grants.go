package checker

import (
	"maps"
	"math"
	"slices"
	"time"

	agonesv1 "github.com/regatta-gs/regatta/pkg/apis/agones/v1"
	"github.com/regatta-gs/regatta/test/faults/history"
)

// idLifetime is how long a request ID is promised to be remembered.
const idLifetime = 5 * time.Minute

// match is a stretch in which a server stays Allocated or Reserved.
type match struct {
	admitted int
	// end is the revision of the write that ended it.
	end int64
}

// grant is a write that let a request into a match.
type grant struct {
	write history.Event
	match *match
}

type grants struct {
	running map[string]*match
	// granted and answers are by token, in the order of the history.
	granted   map[string][]grant
	answers   map[string][]history.Event
	elections []int64
}

func newGrants() grants {
	return grants{running: map[string]*match{}, granted: map[string][]grant{}, answers: map[string][]history.Event{}}
}

func (c *checker) followGrants(before, after history.Event) {
	was, is := before.Server, after.Server
	current := c.running[is.Name]
	if current == nil {
		current = &match{end: math.MaxInt64}
	}
	if c.running[is.Name] = current; after.Gone || !is.InMatch() {
		current.end = after.Revision
		delete(c.running, is.Name)
	}
	if after.Gone {
		return
	}

	admitted := newcomers(was, is)
	for _, token := range admitted {
		c.granted[token] = append(c.granted[token], grant{write: after, match: current})
	}
	current.admitted += len(admitted)
	both := events(before, after)
	joinable := was.State == agonesv1.GameServerStateReady || was.State == agonesv1.GameServerStateAllocated && is.Seats > 1
	switch {
	case len(admitted) > 0 && (!joinable || was.Deleting):
		c.violate(GrantedOnce, both, "%s went to request %s while it was %s", is.Name, admitted[0], describe(was))
	case len(admitted) > 0 && current.admitted > is.Seats:
		c.violate(GrantedOnce, both, "%s admitted %d requests, and its selectors allow %d", is.Name, current.admitted, is.Seats)
	}
	if rise := is.Count - was.Count; rise > int64(len(admitted)) {
		c.violate(RetrySafe, both, "the counter of %s rose by %d in a write that admitted %d requests", is.Name, rise, len(admitted))
	} else if rise < int64(len(admitted)) {
		c.violate(StoredBeforeAnswered, both, "the counter of %s moved by %d in a write that admitted %d requests: one was overwritten", is.Name, rise, len(admitted))
	}
}

// newcomers returns the tokens of the requests that a write admitted.
func newcomers(was, is *history.Server) []string {
	// A server that is used again can go to the same request, once its record has lapsed.
	if is.Seats == 1 && was.State == agonesv1.GameServerStateReady && is.Count > was.Count {
		return is.Holders
	}
	return slices.DeleteFunc(slices.Clone(is.Holders), func(token string) bool { return slices.Contains(was.Holders, token) })
}

func describe(s *history.Server) string {
	if s.Deleting {
		return "being deleted"
	}
	return string(s.State)
}

// told is an acknowledgement, and the grant that it speaks of.
type told struct {
	answer history.Event
	grant
}

func (c *checker) judgeAnswers() {
	for _, token := range slices.Sorted(maps.Keys(c.answers)) {
		var acknowledged []told
		for _, e := range c.answers[token] {
			if e.Answer.Error != "" {
				c.Errors++
			}
			if g, ok := c.grantFor(e); ok {
				acknowledged = append(acknowledged, told{e, g})
			}
		}
		if len(acknowledged) > 0 {
			c.Allocations++
			c.Repeats += len(acknowledged) - 1
		}
		if c.toldOfOne(token, acknowledged) {
			c.storedOnce(token)
		}
	}
}

// grantFor returns the write behind an answer that names a server.
func (c *checker) grantFor(e history.Event) (grant, bool) {
	answer := e.Answer
	if answer.Server == "" {
		return grant{}, false
	}
	all := c.granted[answer.Token]
	i := slices.IndexFunc(all, func(g grant) bool { return g.write.Server.Name == answer.Server })
	switch {
	case i < 0:
		c.violate(StoredBeforeAnswered, events(e), "request %s was told of %s, which never held it", answer.Token, answer.Server)
		return grant{}, false
	case all[i].write.Revision > e.Revision:
		c.violate(StoredBeforeAnswered, events(e, all[i].write), "request %s was told of %s before that was stored", answer.Token, answer.Server)
	}
	return all[i], true
}

// toldOfOne checks what callers heard. An ID may move on only after its match has ended.
func (c *checker) toldOfOne(token string, acknowledged []told) bool {
	for i, second := range acknowledged {
		for _, first := range acknowledged[:i] {
			latest := max(first.answer.Revision, second.answer.Revision)
			if first.match != second.match && min(first.match.end, second.match.end) > latest && c.remembered(token, second.answer) {
				c.violate(RetrySafe, events(first.write, first.answer, second.write, second.answer),
					"request %s was told of %s and of %s, and both matches were running", token, first.write.Server.Name, second.write.Server.Name)
				return false
			}
		}
	}
	return true
}

// storedOnce checks that a request was in one match at a time. The exception is
// a deposed leader's late write, which needs an election after the first call.
func (c *checker) storedOnce(token string) {
	since := int64(math.MaxInt64)
	for _, e := range c.answers[token] {
		since = min(since, e.Answer.Since)
	}
	all, hasID := c.granted[token], c.answers[token][0].Answer.HasID
	for i, second := range all {
		for _, first := range all[:i] {
			if first.match.end <= second.write.Revision || !c.remembered(token, second.write) {
				continue
			}
			if hasID && slices.ContainsFunc(c.elections, func(at int64) bool { return since < at && at < second.write.Revision }) {
				c.Strays++
				continue
			}
			c.violate(RetrySafe, events(first.write, second.write),
				"request %s took both %s and %s", token, first.write.Server.Name, second.write.Server.Name)
		}
	}
}

// remembered reports whether the promise for a request still held at an event.
func (c *checker) remembered(token string, at history.Event) bool {
	return !slices.ContainsFunc(c.answers[token], func(e history.Event) bool { return at.At-e.Answer.Asked > idLifetime })
}

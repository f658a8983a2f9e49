package query

import (
	"sync"
	"testing"

	"github.com/zanjir/zanjir/internal/task"
)

// The race detector fails this if a question's first look-up builds an index in the shared state.
func TestQuestionsCanShareAKeptWalk(t *testing.T) {
	var last lastWalk
	asked := walkKey{task: "tsk_walk"}
	last.keep(&walk{asked: asked, state: task.NewState(asked.task)})
	shared := last.get(asked).state
	var questions sync.WaitGroup
	for range 2 {
		questions.Go(func() {
			if g := shared.GrantOf(task.HashOf("no token")); g != nil {
				t.Errorf("an empty task has the grant %d", g.Ref)
			}
		})
	}
	questions.Wait()
}

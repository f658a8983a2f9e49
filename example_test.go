package zanjir_test

import (
	"context"
	"fmt"
	"log"
	"net/http"

	"github.com/zanjir/zanjir"
)

// A planner delegates part of its authority, and the gateway holds the reader to that part.
func Example() {
	// This stands for &zanjir.Client{URL: "http://127.0.0.1:7400", Credential: key}.
	owner, stop := exampleServer()
	defer stop()
	ctx := context.Background()

	root, err := owner.OpenTask(ctx, zanjir.TaskRequest{
		Purpose: "weekly report",
		Terms:   zanjir.Terms{Actor: "planner", Allow: []string{"calendar.*"}},
	})
	if err != nil {
		log.Fatal(err)
	}
	reader, err := owner.As(root.Token).Spawn(ctx, zanjir.GrantRequest{
		Terms: zanjir.Terms{Actor: "reader", Allow: []string{"calendar.read:name=team"}},
	})
	if err != nil {
		log.Fatal(err)
	}
	transport, err := owner.As(reader.Token).Transport(ctx)
	if err != nil {
		log.Fatal(err)
	}
	defer transport.CloseIdleConnections()

	agent := &http.Client{Transport: transport}
	for _, calendar := range []string{"team", "board"} {
		resp, err := agent.Get("https://calendar.example/" + calendar)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(calendar, resp.StatusCode, "refused:", zanjir.ResponseError(resp) != nil)
		resp.Body.Close()
	}

	// The record leads from the host back to the purpose.
	why, err := owner.Why(ctx, zanjir.WhyQuery{Target: "calendar.example"})
	if err != nil {
		log.Fatal(err)
	}
	for _, chain := range why.Chains {
		fmt.Printf("%s: %s → %s, %d allowed and %d denied\n",
			chain.Purpose, chain.Grants[0].Actor, chain.Grants[1].Actor, chain.Allowed, chain.Denied)
	}
	// Output:
	// team 200 refused: false
	// board 403 refused: true
	// weekly report: planner → reader, 1 allowed and 1 denied
}

// Check says what would become of a request, and which permission it lacks.
func ExampleClient_Check() {
	owner, stop := exampleServer()
	defer stop()
	ctx := context.Background()

	root, err := owner.OpenTask(ctx, zanjir.TaskRequest{
		Purpose: "weekly report",
		Terms:   zanjir.Terms{Allow: []string{"calendar.read"}},
	})
	if err != nil {
		log.Fatal(err)
	}
	verdict, err := owner.As(root.Token).Check(ctx, zanjir.CheckRequest{
		Method: "POST",
		URL:    "https://calendar.example/team",
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(verdict.Decision, verdict.Reason, verdict.Needed)
	// Output: deny scope_not_granted calendar.write:name=team
}

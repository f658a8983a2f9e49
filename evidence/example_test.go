package evidence_test

import (
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"

	"github.com/zanjir/zanjir/evidence"
)

// publishedKey is what the operator's `zanjir pubkey` printed, before any dispute.
const publishedKey = "zanjir/example+36717477+ATtqJ7zOtqQtYqOo0CpvDXNlMhV3HeJDpjrASKGLWdop"

// The receiver of a request holds the operator's bundle to the receipt and the body that it kept.
func ExampleVerify() {
	keys, err := evidence.ParseKeys(publishedKey)
	if err != nil {
		log.Fatal(err)
	}
	logged, err := os.ReadFile("testdata/request.txt")
	if err != nil {
		log.Fatal(err)
	}
	receipt, err := evidence.ParseReceipt(string(logged), keys)
	if err != nil {
		log.Fatal(err)
	}
	bundle, err := os.Open("testdata/task.jsonl")
	if err != nil {
		log.Fatal(err)
	}
	defer bundle.Close()

	body := strings.NewReader(`{"to":"bo"}`)
	verdict, err := evidence.Verify(bundle, evidence.Options{Keys: keys, Receipt: receipt, Body: body})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s authorised %q\n", verdict.Principal, verdict.Purpose)
	for _, grant := range verdict.Grants {
		fmt.Println(grant.Actor, "held", grant.Allow)
	}
	fmt.Println("not compared:", verdict.NotCompared)
	// Output:
	// user:ana authorised "report"
	// planner held [cal.read cal.write]
	// reader held [cal.read:calendar=team]
	// not compared: [other headers]
}

// A service keeps the receipt of each request, and turns away those that have none.
func ExampleVerifyRequest() {
	keys, err := evidence.ParseKeys(publishedKey)
	if err != nil {
		log.Fatal(err)
	}
	handler := func(w http.ResponseWriter, r *http.Request) {
		receipt, err := evidence.VerifyRequest(r, keys)
		if rejection, ok := errors.AsType[*evidence.Error](err); ok {
			http.Error(w, rejection.Reason, http.StatusForbidden)
			return
		}
		if receipt.Authority != "cal.example" {
			http.Error(w, "this receipt is for another host", http.StatusForbidden)
			return
		}
		log.Print(receipt)
	}

	answer := httptest.NewRecorder()
	handler(answer, httptest.NewRequest("GET", "https://cal.example/team", nil))
	fmt.Print(answer.Code, " ", answer.Body)
	// Output: 403 no_receipt
}

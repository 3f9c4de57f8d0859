package celenv_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"

	"github.com/turnkeep/turnkeep/celenv"
)

func Example() {
	env, err := celenv.New(celenv.Config{Variables: []string{"doc"}})
	if err != nil {
		log.Fatal(err)
	}
	paid, err := env.Compile(`doc.paid >= doc.total * 0.5 && maps.get(doc, 'hold.reason', '') == ''`)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(paid.Bool(context.Background(), celenv.Vars{"doc": json.RawMessage(`{"total": 90, "paid": 45}`)}))
	// Output: true <nil>
}

func ExampleFunction() {
	inStock := celenv.Function{Name: "shop.inStock", Args: 1, Call: func(args []any) (any, error) { return args[0] == "A-1", nil }}
	env, err := celenv.New(celenv.Config{Variables: []string{"skus"}, Functions: []celenv.Function{inStock}})
	if err != nil {
		log.Fatal(err)
	}
	missing, err := env.Compile(`skus.filter(s, !shop.inStock(s))`)
	if err != nil {
		log.Fatal(err)
	}
	out, err := missing.JSON(context.Background(), celenv.Vars{"skus": []string{"A-1", "B-2"}})
	fmt.Println(string(out), err)
	// Output: ["B-2"] <nil>
}

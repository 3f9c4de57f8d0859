package openapi_test

import (
	"fmt"
	"log"
	"net/http"

	"github.com/turnkeep/turnkeep/appaction"
	"github.com/turnkeep/turnkeep/appaction/openapi"
)

func ExampleNew() {
	const document = `
openapi: 3.1.0
paths:
  /bookings:
    get: {operationId: listBookings}
    post: {operationId: addBooking}
    delete: {operationId: clearBookings}
  /bookings/search:
    post: {operationId: searchBookings}
`
	authenticated := &http.Client{} // such as one from golang.org/x/oauth2
	app, err := openapi.New([]byte(document), openapi.Config{ID: "garage", BaseURL: "http://127.0.0.1:8080", Client: appaction.OneClient(authenticated)})
	if err == nil {
		err = app.Overrule("searchBookings", appaction.Read) // a POST that changes nothing
	}
	if err != nil {
		log.Fatal(err)
	}
	for _, action := range app.Actions {
		fmt.Println(action.Name, action.Kind)
	}
	// Output:
	// listBookings read
	// addBooking write
	// clearBookings delete
	// searchBookings read
}

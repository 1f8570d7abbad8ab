// Effects prints a line between each pair of crash points.
package main

import (
	"fmt"

	"landfall/internal/crashpoint"
)

func main() {
	runJob("turn-12")
	runJob("turn-13")
	land()
}

func runJob(id string) {
	defer crashpoint.Around("job", id)()
	fmt.Println(id)
}

func land() { push() }

func push() {
	defer crashpoint.AroundCall("git")()
	fmt.Println("push")
}

// Command autoscaler-webhook is a FleetAutoscaler webhook, served at /scale.
//
// It keeps as many spare servers as are Allocated, and no fewer than the Fleet's
// annotation example.regatta.dev/spare says (default 2).
package main

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"strconv"
	"time"

	autoscalingv1 "github.com/regatta-gs/regatta/pkg/apis/autoscaling/v1"
)

const spareAnnotation = "example.regatta.dev/spare"

func main() {
	address := flag.String("listen", ":8000", "address to listen on")
	cert := flag.String("cert", "", "PEM certificate; with -key, serve HTTPS")
	key := flag.String("key", "", "PEM private key")
	flag.Parse()

	listener, err := net.Listen("tcp", *address)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("listening on", listener.Addr())

	routes := http.NewServeMux()
	routes.HandleFunc("POST /scale", scale)
	server := &http.Server{Handler: http.MaxBytesHandler(routes, 1<<20), ReadTimeout: 10 * time.Second}
	if *cert == "" && *key == "" {
		log.Fatal(server.Serve(listener))
	}
	log.Fatal(server.ServeTLS(listener, *cert, *key))
}

func scale(w http.ResponseWriter, r *http.Request) {
	var review autoscalingv1.FleetAutoscaleReview
	if err := json.NewDecoder(r.Body).Decode(&review); err != nil || review.Request == nil {
		http.Error(w, "the body must be a review with a request", http.StatusBadRequest)
		return
	}
	fleet := review.Request
	spare, err := strconv.ParseUint(cmp.Or(fleet.Annotations[spareAnnotation], "2"), 10, 16)
	if err != nil {
		http.Error(w, spareAnnotation+": "+err.Error(), http.StatusUnprocessableEntity)
		return
	}
	allocated := fleet.Status.AllocatedReplicas
	response := &autoscalingv1.FleetAutoscaleResponse{UID: fleet.UID, Scale: true, Replicas: allocated + max(allocated, int32(spare))}
	w.Header().Set("Content-Type", "application/json")
	if err := json.NewEncoder(w).Encode(autoscalingv1.FleetAutoscaleReview{Response: response}); err != nil {
		log.Print(err)
	}
}

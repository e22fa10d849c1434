package main

func Example() {
	main()
	// Output:
	// kept local: 2
	// inserted into River: 8
	// sent by the pool: 10
}

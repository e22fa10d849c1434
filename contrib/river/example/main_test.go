// River's SQLite driver does not compile for 32 bits.
//go:build !(386 || arm || mips || mipsle)

package main

func Example() {
	main()
	// Output:
	// kept local: 2
	// inserted into River: 8
	// sent by the pool: 10
}

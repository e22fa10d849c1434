package main

import (
	"bytes"
	"context"
	"image"
	"image/color"
	"image/png"
)

// mandelbrot returns a square PNG of the Mandelbrot set. It gives up within a row of ctx's end.
func mandelbrot(ctx context.Context, size int) ([]byte, error) {
	img := image.NewRGBA(image.Rect(0, 0, size, size))
	step := 3 / float64(size)
	for y := range size {
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		for x := range size {
			img.SetRGBA(x, y, shade(complex(float64(x)*step-2.25, float64(y)*step-1.5)))
		}
	}
	var out bytes.Buffer
	err := png.Encode(&out, img)
	return out.Bytes(), err
}

// shade is black inside the set, and outside it the brighter the longer c takes to escape.
func shade(c complex128) color.RGBA {
	var z complex128
	for n := range uint8(128) {
		if z = z*z + c; real(z)*real(z)+imag(z)*imag(z) > 4 {
			return color.RGBA{R: 2 * n, G: 8 * min(n, 31), B: 128 + n, A: 255}
		}
	}
	return color.RGBA{A: 255}
}

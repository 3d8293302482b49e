#include "media.h"

static void read_blocks(struct media_image *image, unsigned seed)
{
	for (int n = 0; n < MEDIA_PIXELS; n++)
		image->pixels[n] = (seed = seed * 1664525 + 1013904223) >> 24;
}

static void inverse_transform(struct media_image *image)
{
	for (int pass = 0; pass < 6; pass++)
		for (int n = 1; n < MEDIA_PIXELS; n++)
			image->pixels[n] += image->pixels[n - 1] / 2;
}

void media_decode(struct media_image *image, unsigned seed)
{
	read_blocks(image, seed);
	inverse_transform(image);
}

static void smooth(struct media_image *image, int stride)
{
	for (int n = stride; n < MEDIA_PIXELS - stride; n++)
		image->pixels[n] = (image->pixels[n - stride] + 2 * image->pixels[n] + image->pixels[n + stride]) / 4;
}

void media_blur(struct media_image *image)
{
	for (int pass = 0; pass < 4; pass++)
		smooth(image, pass % 2 ? 128 : 1);
}

unsigned media_checksum(const struct media_image *image)
{
	unsigned sum = 0;

	for (int n = 0; n < 3 * MEDIA_PIXELS; n++)
		sum = sum * 31 + image->pixels[n % MEDIA_PIXELS];
	return sum;
}

static size_t find_repeats(const struct media_image *image, int effort)
{
	size_t repeats = 0;

	for (int back = 1; back <= effort; back++)
		for (int n = back; n < MEDIA_PIXELS; n++)
			repeats += image->pixels[n] == image->pixels[n - back];
	return repeats;
}

static size_t count_bits(const struct media_image *image)
{
	size_t bits = 0;

	for (int n = 0; n < MEDIA_PIXELS; n++)
		bits += 4 + image->pixels[n] / 64;
	return bits;
}

size_t media_compress(const struct media_image *image, int effort)
{
	return (count_bits(image) - find_repeats(image, effort)) / 8;
}

void media_transaction(struct media_image *image, void (*job)(struct media_image *))
{
	static int locked;

	locked++;
	job(image);
	locked--;
}

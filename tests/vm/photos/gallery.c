/* The jobs of album.c, under other names and in more layers, with one waste: it compresses far too hard. */
#include "media.h"

#include <stdio.h>
#include <stdlib.h>

#define EFFORT 32

static unsigned long stored;

static void fetch_original(struct media_image *picture, unsigned id)
{
	media_decode(picture, id);
}

static void verify_original(const struct media_image *picture)
{
	stored += media_checksum(picture);
}

static void load_picture(struct media_image *picture, unsigned id)
{
	fetch_original(picture, id);
	verify_original(picture);
}

static void soften(struct media_image *picture)
{
	media_blur(picture);
}

static void apply_filters(struct media_image *picture)
{
	soften(picture);
}

static void encode_preview(const struct media_image *picture)
{
	stored += media_compress(picture, EFFORT);
}

static void on_commit(struct media_image *picture)
{
	encode_preview(picture);
}

static void handle_picture(unsigned id)
{
	static struct media_image picture;

	load_picture(&picture, id);
	apply_filters(&picture);
	media_transaction(&picture, on_commit);
}

static void run_pipeline(int pictures)
{
	while (pictures > 0)
		handle_picture(pictures--);
}

int main(int count, char **arguments)
{
	run_pipeline(count > 1 ? atoi(arguments[1]) : 1);
	printf("%lu\n", stored);
	return 0;
}

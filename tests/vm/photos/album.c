/* Makes a thumbnail of each photo, and saves it. gallery.c does the same. */
#include "media.h"

#include <stdio.h>
#include <stdlib.h>

static unsigned long total;

static void import_photo(struct media_image *photo, unsigned number)
{
	media_decode(photo, number);
	total += media_checksum(photo);
}

static void save_thumbnail(struct media_image *photo)
{
	media_blur(photo);
	total += media_compress(photo, 2);
}

int main(int count, char **arguments)
{
	static struct media_image photo;

	for (int left = count > 1 ? atoi(arguments[1]) : 1; left > 0; left--) {
		import_photo(&photo, left);
		save_thumbnail(&photo);
	}
	printf("%lu\n", total);
	return 0;
}

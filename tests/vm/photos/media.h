/* A small image library, which both photo programs use. */
#include <stddef.h>

#define MEDIA_PIXELS 16384

struct media_image {
	unsigned char pixels[MEDIA_PIXELS];
};

void media_decode(struct media_image *image, unsigned seed);
void media_blur(struct media_image *image);
unsigned media_checksum(const struct media_image *image);
/* The size it would have. A higher effort looks further back for repeats. */
size_t media_compress(const struct media_image *image, int effort);
/* Runs `job` with the image locked. */
void media_transaction(struct media_image *image, void (*job)(struct media_image *));

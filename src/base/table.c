#include "base/table.h"

#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

static uint32_t *find_bucket(const struct table *table, const void *key, size_t key_size,
			     uint64_t hash)
{
	for (size_t at = hash;; at++) {
		uint32_t *bucket = &table->buckets[at & (table->bucket_count - 1)];
		const struct table_entry *entry;

		if (!*bucket)
			return bucket;
		entry = &table->entries.items[*bucket - 1];
		if (entry->hash == hash && entry->key_size == key_size &&
		    (!key_size || !memcmp(entry->key, key, key_size)))
			return bucket;
	}
}

static void grow(struct table *table)
{
	uint32_t position = 0;

	free(table->buckets);
	table->bucket_count = table->bucket_count ? table->bucket_count * 4 : 16;
	table->buckets = xcalloc(table->bucket_count, sizeof(*table->buckets));
	table_for_each(entry, table)
		*find_bucket(table, entry->key, entry->key_size, entry->hash) = ++position;
}

void *table_get(const struct table *table, const void *key, size_t key_size)
{
	uint32_t position;

	if (!table->entries.count)
		return NULL;
	position = *find_bucket(table, key, key_size, XXH3_64bits(key, key_size));
	return position ? table->entries.items[position - 1].value : NULL;
}

struct table_entry *table_intern(struct table *table, const void *key, size_t key_size)
{
	uint64_t hash = XXH3_64bits(key, key_size);
	uint32_t *bucket;

	if (table->entries.count * 2 >= table->bucket_count)
		grow(table);
	bucket = find_bucket(table, key, key_size, hash);
	if (!*bucket) {
		vec_push(&table->entries,
			 { arena_copy(&table->keys, key, key_size), key_size, hash, NULL });
		*bucket = table->entries.count;
	}
	return &table->entries.items[*bucket - 1];
}

void table_free(struct table *table)
{
	vec_free(&table->entries);
	free(table->buckets);
	arena_free(&table->keys);
	*table = (struct table){ 0 };
}

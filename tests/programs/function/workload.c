/*
 * Stops itself, and when continued uses much of glibc; with TLS defined, it also has a client and a
 * server shake hands in memory.
 */
#define _GNU_SOURCE
#include <ctype.h>
#include <glob.h>
#include <regex.h>
#include <search.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
#include <wchar.h>

#ifdef TLS
#include <openssl/ssl.h>

static SSL *open_end(const SSL_METHOD *method, BIO *channel)
{
	SSL_CTX *context = SSL_CTX_new(method);
	SSL *end;

	SSL_CTX_set_max_proto_version(context, TLS1_2_VERSION);
	SSL_CTX_set_cipher_list(context, "AECDH-AES128-SHA:@SECLEVEL=0");
	end = SSL_new(context);
	SSL_CTX_free(context);
	SSL_set_bio(end, channel, channel);
	return end;
}

static int converse(void)
{
	SSL *client, *server;
	BIO *near, *far;
	char text[8] = "";

	BIO_new_bio_pair(&near, 0, &far, 0);
	client = open_end(TLS_client_method(), near);
	server = open_end(TLS_server_method(), far);
	for (int round = 0; round < 4; round++) {
		SSL_get_error(client, SSL_connect(client));
		SSL_get_error(server, SSL_accept(server));
	}
	SSL_write(client, "hello", 5);
	SSL_read(server, text, sizeof(text));
	printf("%s %s %d\n", SSL_get_version(client), SSL_get_cipher(client), SSL_pending(server));
	SSL_shutdown(client);
	SSL_free(client);
	SSL_free(server);
	return strcmp(text, "hello");
}
#endif

static int compare(const void *left, const void *right)
{
	return strcoll(left, right);
}

static void use_libc(void)
{
	char words[][8] = { "pear", "apple", "fig", "quince" }, text[128], *copy, *rest;
	time_t moment = 1700000000;
	wchar_t wide[32];
	void *tree = NULL;
	regex_t pattern;
	struct tm parts;
	glob_t found;
	double real;
	size_t size;
	FILE *file;

	qsort(words, 4, sizeof(*words), compare);
	for (int i = 0; i < 4; i++)
		tsearch(words[i], &tree, compare);
	regcomp(&pattern, "^([a-f]+)(p.*)$", REG_EXTENDED | REG_ICASE);
	printf("%d %c\n", regexec(&pattern, words[0], 0, NULL, 0), toupper(*words[1]));
	regfree(&pattern);
	strftime(text, sizeof(text), "%F %T %a", gmtime_r(&moment, &parts));
	printf("%s %ld\n", strptime(text, "%F", &parts), (long)timegm(&parts));
	sscanf("2.5e3", "%lf", &real);
	swprintf(wide, 32, L"%g %ld", real, strtol("0x7f", NULL, 0));
	wcstombs(text, wide, sizeof(text));
	copy = strdup(text);
	puts(strtok_r(copy, " ", &rest));
	free(realloc(copy, 4000));
	file = open_memstream(&copy, &size);
	fprintf(file, "%s %a %s", strerror(2), real, strcasestr("Haystack", "STACK"));
	fclose(file);
	puts(copy);
	setenv("FRUIT", words[2], 1);
	srandom(1);
	printf("%s %ld %d\n", getenv("FRUIT"), random(), glob("/nowhere/*", 0, NULL, &found));
}

int main(void)
{
	raise(SIGSTOP);
	use_libc();
#ifdef TLS
	return converse();
#endif
}

/* The HotSpot JVM. Its strings do not end with a NUL, so each comes with its length. */
provider hotspot {
	probe class__loaded(char class_name[class_name_length], size_t class_name_length,
		void *loader, bool is_shared);
	probe class__unloaded(char class_name[class_name_length], size_t class_name_length,
		void *loader, bool is_shared);
	probe class__initialization__required(char class_name[class_name_length],
		size_t class_name_length, void *loader, int thread_type);
	probe class__initialization__clinit(char class_name[class_name_length],
		size_t class_name_length, void *loader, int thread_type, bool waited);
	probe class__initialization__concurrent(char class_name[class_name_length],
		size_t class_name_length, void *loader, int thread_type, bool waited);
	probe class__initialization__end(char class_name[class_name_length],
		size_t class_name_length, void *loader, int thread_type, bool waited);
	probe class__initialization__erroneous(char class_name[class_name_length],
		size_t class_name_length, void *loader, int thread_type, bool waited);
	probe class__initialization__error(char class_name[class_name_length],
		size_t class_name_length, void *loader, int thread_type, bool waited);
	probe class__initialization__recursive(char class_name[class_name_length],
		size_t class_name_length, void *loader, int thread_type, bool waited);
	probe class__initialization__super__failed(char class_name[class_name_length],
		size_t class_name_length, void *loader, int thread_type, bool waited);

	probe gc__begin(bool is_full);
	probe mem__pool__gc__begin(char manager[manager_length], size_t manager_length,
		char pool[pool_length], size_t pool_length, size_t initial, size_t used,
		size_t committed, size_t maximum);
	probe mem__pool__gc__end(char manager[manager_length], size_t manager_length,
		char pool[pool_length], size_t pool_length, size_t initial, size_t used,
		size_t committed, size_t maximum);
	probe object__alloc(int64_t thread_id, char class_name[class_name_length],
		size_t class_name_length, size_t size);

	probe method__entry(int64_t thread_id, char class_name[class_name_length],
		size_t class_name_length, char method[method_length], size_t method_length,
		char signature[signature_length], size_t signature_length);
	probe method__return(int64_t thread_id, char class_name[class_name_length],
		size_t class_name_length, char method[method_length], size_t method_length,
		char signature[signature_length], size_t signature_length);
	probe method__compile__begin(char compiler[compiler_length], size_t compiler_length,
		char class_name[class_name_length], size_t class_name_length,
		char method[method_length], size_t method_length, char signature[signature_length],
		size_t signature_length);
	probe method__compile__end(char compiler[compiler_length], size_t compiler_length,
		char class_name[class_name_length], size_t class_name_length,
		char method[method_length], size_t method_length, char signature[signature_length],
		size_t signature_length, bool succeeded);
	probe compiled__method__load(char class_name[class_name_length], size_t class_name_length,
		char method[method_length], size_t method_length, char signature[signature_length],
		size_t signature_length, void *code, size_t code_size);
	probe compiled__method__unload(char class_name[class_name_length], size_t class_name_length,
		char method[method_length], size_t method_length, char signature[signature_length],
		size_t signature_length);

	probe monitor__contended__enter(int64_t thread_id, void *monitor,
		char class_name[class_name_length], size_t class_name_length);
	probe monitor__contended__entered(int64_t thread_id, void *monitor,
		char class_name[class_name_length], size_t class_name_length);
	probe monitor__contended__exit(int64_t thread_id, void *monitor,
		char class_name[class_name_length], size_t class_name_length);
	probe monitor__notify(int64_t thread_id, void *monitor, char class_name[class_name_length],
		size_t class_name_length);
	probe monitor__notifyAll(int64_t thread_id, void *monitor,
		char class_name[class_name_length], size_t class_name_length);
	probe monitor__waited(int64_t thread_id, void *monitor, char class_name[class_name_length],
		size_t class_name_length);
	probe monitor__wait(int64_t thread_id, void *monitor, char class_name[class_name_length],
		size_t class_name_length, int64_t timeout_ms);

	probe thread__start(char name[name_length], size_t name_length, int64_t thread_id,
		long native_id, bool is_daemon);
	probe thread__stop(char name[name_length], size_t name_length, int64_t thread_id,
		long native_id, bool is_daemon);
	probe thread__sleep__begin(int64_t milliseconds);
	probe thread__sleep__end(int interrupted);
	probe thread__park__begin(void *parker, int is_absolute, int64_t time);
	probe thread__park__end(void *parker);
	probe thread__unpark(void *parker);
	probe vmops__request(char operation[operation_length], size_t operation_length, int mode);
	probe vmops__begin(char operation[operation_length], size_t operation_length, int mode);
	probe vmops__end(char operation[operation_length], size_t operation_length, int mode);
};

/* glibc's threads before 2.34, which moved these probes to libc. */
provider libpthread {
	probe pthread_create(void *thread, void *attributes, _usymaddr start, void *argument);
	probe pthread_start(void *thread, _usymaddr start, void *argument);
	probe pthread_join(void *thread);
	probe pthread_join_ret(void *thread, int error, void *result);
	probe mutex_init(void *mutex);
	probe mutex_destroy(void *mutex);
	probe mutex_entry(void *mutex);
	probe mutex_acquired(void *mutex);
	probe mutex_release(void *mutex);
	probe mutex_timedlock_acquired(void *mutex);
	probe mutex_timedlock_entry(void *mutex, void *deadline);
	probe mutex_clocklock_entry(void *mutex, int clock, void *deadline);
	probe cond_init(void *condition, void *attributes);
	probe cond_destroy(void *condition);
	probe cond_signal(void *condition);
	probe cond_broadcast(void *condition);
	probe cond_wait(void *condition, void *mutex);
	probe cond_timedwait(void *condition, void *mutex, void *deadline);
	probe rdlock_entry(void *rwlock);
	probe rdlock_acquire_read(void *rwlock);
	probe wrlock_entry(void *rwlock);
	probe wrlock_acquire_write(void *rwlock);
	probe rwlock_unlock(void *rwlock);
	probe rwlock_destroy(void *rwlock);
	probe lll_lock_wait(void *futex);
	probe lll_lock_wait_private(void *futex);
};

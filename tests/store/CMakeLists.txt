trireme_test(store LIBRARIES OpenSSL::Crypto Threads::Threads)

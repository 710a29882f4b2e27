trireme_test(step LIBRARIES test_doubles trireme_plan TOGETHER Families/Oracle)

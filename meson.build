project('tfmon',
  version: '0.4.0',
  meson_version: '>=0.61',
  default_options: ['cpp_std=c++20', 'c_std=gnu11', 'buildtype=release', 'warning_level=2',
                    # Most of a file's time goes into its headers, so each target is one unit.
                    'unity=on', 'unity_size=1000'])

if not add_languages('c', 'cpp', native: false, required: false)
  error('tfmon needs a C++20 compiler. On Debian or Ubuntu: apt install g++')
endif
cpp = meson.get_compiler('cpp')
root_include = include_directories('.')

add_project_arguments(
  # Figures from a damaged capture may overflow; they must wrap and not be undefined.
  '-fwrapv',
  # A square root is then an instruction, and the library needs no libm.
  '-fno-math-errno',
  '-ffunction-sections',
  '-fdata-sections',
  '-Wno-missing-field-initializers',
  '-DTFMON_VERSION="@0@"'.format(meson.project_version()),
  language: 'cpp')
# In a unity build, GCC takes a source's own anonymous namespace for a header's.
add_project_arguments(cpp.get_supported_arguments('-Wno-psabi', '-Wno-subobject-linkage'),
  language: 'cpp')
# Intel's cores from Skylake to Comet Lake decode a jump afresh each time if it ends on or crosses a
# 32-byte boundary. GCC and Clang spell the remedy differently.
library_args = cpp.first_supported_argument(
  '-mbranches-within-32B-boundaries', '-Wa,-mbranches-within-32B-boundaries')
# A subproject's default options are ignored.
if meson.is_subproject()
  add_project_arguments('-std=c++20', '-O2', language: 'cpp')
endif
# A sanitized build is never preloaded, and is there to find faults.
if get_option('b_sanitize') == 'none'
  configure_file(input: 'shim/no_assertions.h', output: 'no_assertions.h', copy: true)
  # Relative where possible, so that ccache serves other checkouts.
  folder = meson.is_subproject() ? meson.current_build_dir() : '.'
  add_project_arguments('-include', folder / 'no_assertions.h', '-fno-stack-protector',
    language: 'cpp')
else
  # A runtime's functions are called through tfmon's own declarations of their types.
  add_project_arguments(cpp.get_supported_arguments('-fno-sanitize=function'), language: 'cpp')
endif

is_for_debugging = get_option('buildtype') == 'debug' or get_option('b_sanitize') != 'none'
if get_option('checks').enabled() or (get_option('checks').auto() and is_for_debugging)
  add_project_arguments('-DTFMON_CHECKED', language: 'cpp')
endif

# Without dpkg-dev, Meson picks lib64 on Debian too, whose loader does not look there.
libdir = get_option('libdir')
multiarch_libdir = 'lib' / host_machine.cpu_family() + '-linux-gnu'
if (libdir == 'lib64' and get_option('prefix') in ['/usr', '/usr/local']
    and import('fs').is_dir('/usr' / multiarch_libdir))
  libdir = multiarch_libdir
endif

bindir = get_option('bindir')
includedir = get_option('includedir')
datadir = get_option('datadir')
# A wheel's prefix is its package's folder.
is_for_wheel = get_option('python_package')
if is_for_wheel
  python = import('python').find_installation()
  package_dir = python.get_install_dir(pure: false) / 'tfmon'
  bindir = package_dir / 'bin'
  libdir = package_dir / 'lib'
  includedir = package_dir / 'include'
  datadir = package_dir / 'share'
endif

threads_dep = dependency('threads')
# Headers only: libfmt.so and libspdlog.so would bring libstdc++.so into the host.
packages = {'fmt/format.h': 'libfmt-dev', 'spdlog/logger.h': 'libspdlog-dev',
            'utf8/unchecked.h': 'libutfcpp-dev', 'xxhash.h': 'libxxhash-dev'}
missing = []
if not get_option('command').disabled()
  packages += {
    'CLI/CLI.hpp': 'libcli11-dev',
    'elfutils/libdw.h': 'libdw-dev',
    'gelf.h': 'libelf-dev',
    'nlohmann/json.hpp': 'nlohmann-json3-dev',
    'protozero/pbf_writer.hpp': 'libprotozero-dev',
    'zlib.h': 'zlib1g-dev',
  }
  if not find_program('pkg-config', 'pkgconf', native: true, required: false).found()
    missing += 'pkg-config'
  endif
endif
foreach header, package : packages
  if not cpp.has_header(header)
    missing += package
  endif
endforeach
if missing.length() != 0
  error('tfmon needs more packages. On Debian or Ubuntu: apt install ' + ' '.join(missing))
endif

# Every package is made from what Meson installs, so each gets the notices from here.
install_data('THIRD_PARTY_NOTICES.txt', install_dir: datadir / 'doc/tfmon')

subdir('buffer')
subdir('hooks')
subdir('hooks/inspect')
subdir('report')
subdir('shim')
if get_option('tests').enabled()
  subdir('tests')
endif

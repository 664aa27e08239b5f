// swift-tools-version: 6.2

import PackageDescription

/// The settings of every Swift target: an import is visible only where it is written.
let strict: [SwiftSetting] = [
    .enableUpcomingFeature("ExistentialAny"),
    .enableUpcomingFeature("MemberImportVisibility"),
]

func module(_ name: String, in folder: String, _ imports: [Target.Dependency] = []) -> Target {
    .target(name: name, dependencies: imports, path: "Sources/\(folder)/\(name)", swiftSettings: strict)
}

func program(_ name: String, _ imports: [Target.Dependency]) -> Target {
    .executableTarget(
        name: name, dependencies: imports + ["CMemoryShortage"], path: "Sources/Programs/\(name)",
        swiftSettings: strict)
}

/// A C library from the distribution. Its module map names what to link, so that a package which uses only the
/// client needs none of them installed.
func systemLibrary(_ name: String) -> Target {
    .systemLibrary(name: name, path: "Sources/System/\(name)")
}

func tests(of name: String, in folder: String, _ imports: [Target.Dependency] = []) -> Target {
    .testTarget(
        name: "\(name)Tests", dependencies: [.target(name: name), "TestSupport"] + imports,
        path: "Tests/\(folder)/\(name)Tests")
}

let package: Package = Package(
    name: "keystored",
    // The programs are not listed: SwiftPM builds them anyway, and a listed one would bring the names of all its
    // modules into every app that depends on this package.
    products: [
        .library(name: "OfflineVault", targets: ["OfflineVault"]),
        .library(name: "DeviceBinding", targets: ["DeviceBinding"]),
        .library(name: "KeystoreClient", targets: ["KeystoreClient"]),
        .library(name: "KeystoreAPI", targets: ["KeystoreAPI"]),
        .library(name: "SealedStream", targets: ["SealedStream"]),
        .library(name: "SecretMemory", targets: ["SecretMemory"]),
        .library(name: "KeystoreFoundation", targets: ["KeystoreFoundation"]),
        .library(name: "KeystoreTesting", targets: ["KeystoreTesting"]),
    ],
    targets: [
        module("KeystoreFoundation", in: "Client", ["KeystoreClient", "KeystoreAppAPI"]),
        module(
            "KeystoreTesting", in: "Testing",
            [
                "KeystoreService", "KeystoreFileBackend", "KeystoreCore", "KeystoreClient", "KeystorePolicyFiles",
                "KeystoreAPI", "KeystoreOffload", "SecretMemory", "KeystorePOSIX",
            ]),

        program(
            "keystored",
            [
                "KeystoreService", "TPMBackend", "KeystoreFileBackend", "LinuxHost", "KeystoreCore", "KeystoreAPI",
                "KeystorePolicyFiles", "CommandKit", "SecretMemory", "KeystorePOSIX", "COneLibraryContext",
                "CWipingAllocator",
            ]),
        program(
            "devicebind-server",
            [
                "RelyingParty", "KeystoreAPI", "KeystoreAttestation", "KeystoreTPMStructures", "KeystoreX509",
                "KeystorePEM", "KeystoreX509Revocation", "KeystoreDatabase",
                "KeystoreCryptography", "KeystoreJSON", "CommandKit", "KeystoreText", "SecretMemory", "KeystorePOSIX",
                "CSystemd", "CWipingAllocator",
            ]),
        program(
            "devicebind",
            [
                "DeviceBinding", "KeystoreCommands", "KeystoreAPI", "KeystoreAttestation", "KeystoreX509",
                "KeystorePEM",
                "KeystoreJSON", "CommandKit", "KeystoreText", "ChildProcess", "KeystorePOSIX", "CWipingAllocator",
            ]),
        program(
            "devicevault",
            [
                "OfflineVault", "KeystoreCommands", "KeystoreAPI", "KeystoreJSON", "CommandKit", "KeystoreText",
                "ChildProcess", "SecretMemory", "KeystorePOSIX", "CKernelKeyring", "CMemoryFile", "CWipingAllocator",
            ]),
        // It sees only what an app in another package would.
        .executableTarget(
            name: "pin-login", dependencies: ["DeviceBinding"], path: "docs/examples/pin-login", packageAccess: false),
        .executableTarget(
            name: "record-cache", dependencies: ["OfflineVault", "DeviceBinding"], path: "docs/examples/record-cache",
            packageAccess: false),
        .executableTarget(
            name: "bench-driver",
            dependencies: [
                "OfflineVault", "KeystoreClient", "KeystoreJSON", "KeystorePOSIX", "CKeystoreOpenSSL", "CPKCS11",
            ],
            path: "Benchmarks/Driver"),
        program(
            "age-plugin-keystored",
            [
                "AgePlugin", "KeystoreCommands", "KeystoreClient", "KeystoreAPI", "CommandKit", "KeystorePOSIX",
                "CWipingAllocator",
            ]),
        program("keystored-prints", ["KeystoreAPI", "KeystoreCryptography", "CommandKit", "KeystorePOSIX"]),
        program("keystored-uhid", ["KeystoreAPI", "CommandKit", "KeystorePOSIX", "CUHID"]),
        program(
            "keystorectl",
            [
                "DesktopSetup", "RecoveryKits", "KeystoreCommands", "SealedStream", "KeystoreClient", "KeystoreAPI",
                "KeystorePolicyFiles", "Passkeys",
                "KeystoreAttestation", "SSHAgent", "SecretService", "ServiceCredentials", "AgePlugin", "AgeWire",
                "DBus",
                "KeyFiles", "SSHWire", "KeystoreX509", "KeystorePEM", "KeystoreCryptography",
                "KeystoreJSON", "CommandKit", "KeystoreText", "SecretMemory", "KeystorePOSIX", "CWipingAllocator",
            ]),

        .target(
            name: "KeystoreService",
            dependencies: [
                "KeystoreCore", "KeystorePolicyFiles", "KeystoreAPI", "KeystoreVarlink", "KeystoreJSON", "SecretMemory",
                "KeystorePOSIX",
            ], path: "Sources/Daemon/KeystoreService",
            resources: [
                "io.keystored.Keys", "io.keystored.Secrets", "io.keystored.User", "io.keystored.Attestation",
                "io.keystored.Recovery",
                "org.varlink.service",
            ].map { .embedInCode("Interfaces/\($0).varlink") },
            swiftSettings: strict),
        module(
            "TPMBackend", in: "Daemon",
            [
                "KeystoreCore", "KeystoreAPI", "KeystoreAttestation", "KeystoreTPMStructures", "KeystoreX509",
                "KeystoreCryptography",
                "KeystoreJSON", "KeystoreText", "SecretMemory", "KeystorePOSIX", "CTSS2",
            ]),
        module(
            "KeystoreFileBackend", in: "Daemon",
            [
                "KeystoreCore", "KeystoreAPI", "KeystoreText", "KeystoreCryptography", "KeystoreJSON", "SecretMemory",
                "KeystorePOSIX",
            ]),
        module(
            "LinuxHost", in: "Daemon",
            [
                "KeystoreCore", "KeystorePolicyFiles", "KeystoreAPI", "DBus", "KeystoreText", "SecretMemory",
                "KeystorePOSIX",
                "CKeystoreShim", "CSystemd",
            ]),
        module(
            "KeystoreCore", in: "Daemon",
            [
                "KeystorePolicyFiles", "KeystoreAPI", "KeystoreLease", "KeystoreAttestation", "KeystoreTPMStructures",
                "KeystoreX509",
                "KeystoreCryptography", "KeystoreJSON", "KeystoreDatabase", "KeystoreText", "SecretMemory",
                "KeystorePOSIX",
            ]),

        module(
            "SSHAgent", in: "Adapters",
            [
                "KeystoreClient", "KeystorePolicyFiles", "KeystoreAPI", "SSHWire", "KeystorePEM",
                "KeystoreCryptography",
                "ChildProcess", "SecretMemory", "KeystorePOSIX",
            ]),
        module(
            "SecretService", in: "Adapters",
            [
                "KeystoreClient", "KeystoreAPI", "KeystoreCryptography", "DBus", "KeystoreText", "SecretMemory",
                "KeystorePOSIX",
            ]),
        module(
            "Passkeys", in: "Adapters",
            [
                "KeystoreClient", "KeystoreAPI", "KeystoreAttestation", "KeystoreCBOR", "KeystoreCryptography",
                "KeystoreJSON",
                "KeystoreText", "KeystorePOSIX",
            ]),
        module(
            "ServiceCredentials", in: "Adapters", ["KeystoreClient", "KeystoreAPI", "SecretMemory", "KeystorePOSIX"]),
        module(
            "AgePlugin", in: "Adapters",
            [
                "KeystoreClient", "KeystoreAPI", "AgeWire", "KeystoreCryptography", "KeystoreText", "SecretMemory",
                "KeystorePOSIX",
            ]),
        // scripts/link-module makes pam_keystored.so and libkeystored-pkcs11.so of these two.
        module(
            "PAM", in: "Adapters",
            ["KeystoreClient", "KeystoreAPI", "SecretMemory", "KeystorePOSIX", "CPAM", "CNoEnvironment"]),
        module(
            "PKCS11", in: "Adapters",
            [
                "KeystoreClient", "KeystoreAPI", "KeystoreX509", "KeystoreCryptography", "KeystoreText", "SecretMemory",
                "KeystorePOSIX", "CPKCS11", "CNoEnvironment",
            ]),

        module(
            "RelyingParty", in: "Apps",
            [
                "KeystoreDeviceAuthn", "KeystoreAPI", "KeystoreLease", "KeystoreAttestation", "KeystoreTPMStructures",
                "KeystoreWebClient", "KeystoreX509", "KeystorePEM", "KeystoreX509Revocation", "KeystoreCryptography",
                "KeystoreJSON",
                "KeystoreDatabase", "KeystoreText", "SecretMemory", "KeystorePOSIX", "CMicroHTTPD", "CPostgreSQL",
                "CYAML",
            ]),
        module(
            "DeviceBinding", in: "Apps",
            [
                "KeystoreDeviceAuthn", "KeystoreClient", "KeystoreAppAPI", "KeystoreAPI", "KeystoreWebClient",
                "KeystorePEM", "KeystoreCryptography", "KeystoreJSON", "KeystoreOffload", "KeystoreText",
                "SecretMemory", "KeystorePOSIX",
            ]),
        module(
            "OfflineVault", in: "Apps",
            [
                "DeviceBinding", "KeystoreDeviceAuthn", "SealedStream", "KeystoreAppAPI", "KeystoreLease",
                "KeystoreCryptography", "KeystoreJSON", "KeystoreDatabase", "KeystoreOffload", "KeystoreText",
                "KeystorePOSIX", "CKeystorePSL",
            ]),
        module(
            "KeystoreDeviceAuthn", in: "Apps",
            [
                "KeystoreAppAPI", "KeystoreCryptography", "KeystoreJSON", "KeystoreText", "SecretMemory",
                "KeystorePOSIX",
            ]),

        module(
            "RecoveryKits", in: "Commands",
            [
                "KeystoreCommands", "CommandKit", "KeystoreClient", "KeystoreAPI", "KeystoreText", "SecretMemory",
                "KeystorePOSIX",
            ]),
        module(
            "DesktopSetup", in: "Commands",
            [
                "RecoveryKits",
                "SSHAgent", "SecretService", "KeystoreCommands", "CommandKit", "KeystoreClient", "KeystoreAPI",
                "SSHWire",
                "KeystoreCryptography", "ChildProcess", "KeystoreText", "SecretMemory", "KeystorePOSIX",
            ]),
        module(
            "KeystoreCommands", in: "Commands",
            [
                "KeystoreClient", "KeystorePolicyFiles", "KeystoreAPI", "SSHWire", "CommandKit", "DBus", "ChildProcess",
                "KeystoreText", "SecretMemory", "KeystorePOSIX",
            ]),
        module(
            "SealedStream", in: "Client",
            ["KeystoreAppAPI", "KeystoreOffload", "KeystoreCryptography", "SecretMemory", "KeystorePOSIX"]),
        module(
            "KeystoreClient", in: "Client",
            ["KeystoreAPI", "KeystoreVarlink", "KeystoreJSON", "SecretMemory", "KeystorePOSIX"]),
        module(
            "KeystoreAppAPI", in: "Client",
            ["KeystoreAPI", "KeystoreJSON", "KeystoreText", "SecretMemory", "KeystorePOSIX"]),
        module("KeystorePolicyFiles", in: "Client", ["KeystoreAPI", "KeystoreText", "KeystorePOSIX"]),
        module("KeystoreAPI", in: "Client", ["KeystoreJSON", "KeystoreText", "SecretMemory", "KeystorePOSIX"]),

        module(
            "KeystoreAttestation", in: "Formats",
            [
                "KeystoreTPMStructures", "KeystoreCBOR", "KeystoreX509", "KeystorePEM", "KeystoreX509Revocation",
                "KeystoreCryptography",
                "KeystoreJSON", "KeystoreText", "SecretMemory", "KeystorePOSIX",
            ]),
        module(
            "KeyFiles", in: "Formats",
            ["SSHWire", "KeystorePEM", "KeystoreCryptography", "SecretMemory", "KeystorePOSIX"]),
        module(
            "KeystoreLease", in: "Formats",
            ["KeystoreCryptography", "KeystoreJSON", "KeystoreText", "SecretMemory", "KeystorePOSIX"]),
        // Apart from X509, so that the PKCS#11 module does not link utf8proc, with which issuers' names are compared.
        module(
            "KeystoreX509Revocation", in: "Formats",
            ["KeystoreX509", "KeystorePEM", "KeystoreCryptography", "KeystoreText", "SecretMemory", "KeystorePOSIX"]),
        module(
            "KeystoreX509", in: "Formats",
            ["KeystorePEM", "KeystoreCryptography", "KeystoreText", "SecretMemory", "KeystorePOSIX"]),
        module("KeystorePEM", in: "Formats", ["KeystoreText", "SecretMemory", "KeystorePOSIX"]),
        module("SSHWire", in: "Formats", ["KeystoreCryptography", "KeystoreText", "SecretMemory", "KeystorePOSIX"]),
        module("AgeWire", in: "Formats", ["KeystoreCryptography", "KeystoreText", "SecretMemory", "KeystorePOSIX"]),
        module("KeystoreCBOR", in: "Formats", ["CKeystoreCBOR"]),
        module("KeystoreTPMStructures", in: "Formats", ["KeystoreCryptography", "SecretMemory", "KeystorePOSIX"]),
        module("KeystoreVarlink", in: "Formats", ["KeystoreJSON", "SecretMemory", "KeystorePOSIX"]),

        module(
            "KeystoreCryptography", in: "Support",
            ["SecretMemory", "KeystorePOSIX", "CKeystoreOpenSSL", "CKeystoreArgon2", "CKeystoreUTF8Proc"]),
        module("KeystoreJSON", in: "Support", ["KeystoreText", "SecretMemory", "KeystorePOSIX"]),
        module("KeystoreDatabase", in: "Support", ["KeystorePOSIX", "CKeystoreSQLite", "CKeystoreSQLitePages"]),
        // Apart from KeystorePOSIX, so that the daemon holds no code that runs tasks.
        module("KeystoreOffload", in: "Support", ["KeystorePOSIX"]),
        // Apart from KeystorePOSIX, so that the PAM and PKCS#11 modules hold no code that starts a program.
        module("ChildProcess", in: "Support", ["KeystorePOSIX"]),
        module("DBus", in: "Support", ["SecretMemory", "KeystorePOSIX", "CSystemd"]),
        module("KeystoreWebClient", in: "Support", ["SecretMemory", "KeystorePOSIX", "CKeystoreCurl"]),
        module(
            "CommandKit", in: "Commands",
            ["KeystoreJSON", "KeystoreText", "SecretMemory", "KeystorePOSIX", "CKeystoreShim"]),
        module("KeystoreText", in: "Support", ["SecretMemory", "KeystorePOSIX"]),
        module("SecretMemory", in: "Support", ["KeystorePOSIX"]),
        module("KeystorePOSIX", in: "Support", ["CKeystoreShim"]),

        .target(name: "CKernelKeyring", path: "Sources/System/CKernelKeyring"),
        .target(name: "CMemoryFile", path: "Sources/System/CMemoryFile"),
        .target(name: "CMemoryShortage", path: "Sources/System/CMemoryShortage"),
        .target(name: "CNoEnvironment", path: "Sources/System/CNoEnvironment"),
        .target(name: "COneLibraryContext", path: "Sources/System/COneLibraryContext"),
        .target(name: "CPAM", path: "Sources/System/CPAM"),
        .target(name: "CKeystoreShim", path: "Sources/System/CKeystoreShim"),
        .target(name: "CKeystoreSQLitePages", path: "Sources/System/CKeystoreSQLitePages"),
        .target(name: "CUHID", path: "Sources/System/CUHID"),
        .target(name: "CWipingAllocator", path: "Sources/System/CWipingAllocator"),
        systemLibrary("CKeystoreArgon2"),
        systemLibrary("CKeystoreCBOR"),
        systemLibrary("CKeystoreCurl"),
        systemLibrary("CMicroHTTPD"),
        systemLibrary("CKeystoreOpenSSL"),
        systemLibrary("CPKCS11"),
        systemLibrary("CPostgreSQL"),
        systemLibrary("CKeystorePSL"),
        systemLibrary("CKeystoreSQLite"),
        systemLibrary("CSystemd"),
        systemLibrary("CTSS2"),
        systemLibrary("CKeystoreUTF8Proc"),
        systemLibrary("CYAML"),

        .target(
            name: "TestSupport", dependencies: ["KeystoreText", "SecretMemory", "KeystorePOSIX"],
            path: "Tests/TestSupport"),
        tests(of: "KeystoreFoundation", in: "Client", ["KeystoreTesting", "OfflineVault", "SealedStream"]),
        tests(of: "KeystoreTesting", in: "Testing"),
        tests(of: "KeystoreCore", in: "Daemon", ["KeystoreFileBackend", "TPMBackend"]),
        tests(of: "TPMBackend", in: "Daemon"),
        tests(of: "SSHAgent", in: "Adapters", ["KeystoreCryptography", "KeystoreText"]),
        tests(of: "Passkeys", in: "Adapters", ["KeystoreCBOR"]),
        tests(of: "PKCS11", in: "Adapters", ["CPKCS11", "KeystoreCryptography", "KeystoreAPI", "KeystorePOSIX"]),
        tests(
            of: "DeviceBinding", in: "Apps",
            ["KeystoreDeviceAuthn", "KeystoreCryptography", "KeystoreJSON", "KeystoreTesting"]),
        tests(of: "OfflineVault", in: "Apps", ["KeystoreTesting"]),
        tests(
            of: "RelyingParty", in: "Apps",
            [
                "KeystoreAttestation", "KeystoreCryptography", "KeystoreDatabase", "KeystoreDeviceAuthn",
                "KeystoreLease",
                "KeystoreWebClient",
            ]),
        tests(of: "DesktopSetup", in: "Commands", ["KeystoreAPI"]),
        tests(of: "SealedStream", in: "Client"),
        tests(of: "KeystoreClient", in: "Client"),
        tests(of: "KeystoreAPI", in: "Client"),
        tests(of: "LinuxHost", in: "Daemon"),
        tests(of: "KeystorePolicyFiles", in: "Client"),
        tests(of: "KeystoreAttestation", in: "Formats", ["KeystoreCryptography", "KeystoreTPMStructures"]),
        tests(of: "KeystoreX509Revocation", in: "Formats"),
        tests(of: "KeystoreX509", in: "Formats"),
        tests(of: "KeystorePEM", in: "Formats"),
        tests(of: "AgeWire", in: "Formats"),
        tests(of: "SSHWire", in: "Formats"),
        tests(of: "KeystoreTPMStructures", in: "Formats"),
        tests(of: "KeystoreVarlink", in: "Formats"),
        tests(of: "KeystoreCryptography", in: "Support", ["KeystoreJSON"]),
        tests(of: "KeystoreJSON", in: "Support"),
        tests(of: "KeystoreDatabase", in: "Support"),
        tests(of: "KeystoreCommands", in: "Commands"),
        tests(of: "CommandKit", in: "Commands"),
        tests(of: "KeystoreText", in: "Support"),
        tests(of: "SecretMemory", in: "Support"),
    ],
    swiftLanguageModes: [.v6]
)

// The fuzz targets reach inside the modules. scripts/fuzz builds them for libFuzzer; otherwise they are tests.
let fuzzed: [Target.Dependency] = [
    "KeystoreService", "KeystoreCore", "LinuxHost", "SSHAgent", "PKCS11", "RelyingParty", "OfflineVault",
    "DeviceBinding", "KeystoreCommands", "KeyFiles", "KeystoreFileBackend", "AgePlugin", "SecretService",
    "RecoveryKits",
    "Passkeys",
]
package.targets.append(
    Context.environment["KEYSTORED_FUZZER"] == nil
        ? .testTarget(
            name: "FuzzReplayTests", dependencies: fuzzed + ["TestSupport"], path: "Tests/Fuzz/Fuzzer",
            exclude: ["EntryPoints.swift"])
        : .executableTarget(
            name: "fuzzer", dependencies: fuzzed, path: "Tests/Fuzz/Fuzzer", exclude: ["ReplayTests.swift"]))

// swift-tools-version: 6.2

import PackageDescription

// SwiftPM has one name space for an app and its packages, and these are names that an app may well choose.
let own: [String] = ["Attestation", "CSQLite", "CommandKit", "Cryptography", "Database", "JSON", "POSIX"]

func app(_ name: String, using products: [String]) -> Target {
    .executableTarget(
        name: name,
        dependencies: products.map { .product(name: $0, package: "keystored") } + own.map { .target(name: $0) })
}

// Apps that depend on keystored. The test that builds them serves the repository from beside their own folder.
let package = Package(
    name: "consumer",
    dependencies: [.package(url: "file://\(Context.packageDirectory)/../keystored", from: "1.0.0")],
    targets: [
        app("consumer", using: ["KeystoreClient"]),
        app("localized", using: ["KeystoreFoundation"]),
        app("whole", using: ["OfflineVault", "SealedStream", "KeystoreFoundation", "KeystoreTesting"]),
    ] + own.map { .target(name: $0) }
)

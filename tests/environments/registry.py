"""Python and Node packages, made on the spot, and a registry on loopback that serves them."""

import base64
import hashlib
import io
import json
import tarfile
import zipfile

from tests.sealing.servers import Site


class Registry(Site):
    """Speaks enough of the simple index for pip, and of the npm registry for npm."""

    def add_wheel(self, name, version, files, scripts=()):
        info, wheel = f"{name}-{version}.dist-info", io.BytesIO()
        files = {
            **files,
            f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
            f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            f"{info}/entry_points.txt": "\n".join(["[console_scripts]", *scripts]),
        }
        with zipfile.ZipFile(wheel, "w") as archive:
            for path, text in files.items():
                archive.writestr(path, text)
            archive.writestr(f"{info}/RECORD", "".join(f"{path},,\n" for path in files))
        self.add_distribution(name, f"{name}-{version}-py3-none-any.whl", wheel.getvalue())

    def add_distribution(self, name, filename, content):
        self.files[f"/files/{filename}"] = content
        index, link = f"/simple/{name}/", f'<a href="/files/{filename}">{filename}</a>'
        self.files[index] = self.files.get(index, b"") + link.encode()

    def add_node_package(self, name, files, **manifest):
        """Return its entry for a `package-lock.json`."""
        manifest = {"name": name, "version": "1.0.0", **manifest}
        files = {**files, "package.json": json.dumps(manifest)}
        path = f"/{name}/-/{name}-1.0.0.tgz"
        self.files[path] = content = tarball({f"package/{n}": text for n, text in files.items()})
        digest = base64.b64encode(hashlib.sha512(content).digest()).decode()
        return manifest | {"resolved": f"{self.url}{path}", "integrity": f"sha512-{digest}"}

    def downloads(self):
        return [path for _, path, _ in self.requests if path.endswith((".whl", ".tgz"))]


def tarball(files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=1) as archive:
        for path, text in files.items():
            member = tarfile.TarInfo(path)
            member.size, member.mode = len(text.encode()), 0o755
            archive.addfile(member, io.BytesIO(text.encode()))
    return packed.getvalue()


def node_project(*entries):
    """Return the manifest and the lock file of a project that needs these packages."""
    manifest = {"name": "app", "dependencies": {each["name"]: "1.0.0" for each in entries}}
    packages = {"": manifest} | {f"node_modules/{each['name']}": each for each in entries}
    lock = {"name": "app", "lockfileVersion": 3, "requires": True, "packages": packages}
    return {"package.json": json.dumps(manifest), "package-lock.json": json.dumps(lock)}
